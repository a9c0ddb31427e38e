"""Reads a session's events from the log. The fleet app otherwise sees only the workers' reports."""

# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from aiokafka import AIOKafkaConsumer, TopicPartition
from cachetools import LRUCache

from ...client.connection import Connection
from ...client.kafka import Record, consumer
from ...schemas.errors import InvalidEvent
from ...schemas.events import Event, Family, Hold, Review, Tick
from ...schemas.wire import decode_event
from ..stats.summaries import RECENT_EVENTS, SessionSummary
from .timeline import TEXT_CHARS, Logged

_REMEMBERED = 5000  # events
_SEARCH_RECORDS, _SEARCH_SECONDS = 2000, 2.0  # read at a time, and for so long in one request
_NOT_OF_A_RUN = (Tick, Family, Hold, Review)


class EventReader:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._known = LRUCache[tuple[int, int], Logged | None](_REMEMBERED)
        self._reading = asyncio.Lock()

    async def events(self, partition: int, offsets: Sequence[int]) -> list[Logged]:
        """Those at these offsets that the log still holds. The latest asked for are remembered."""
        async with self._reading:
            keys = [(partition, each) for each in offsets]
            found = {key: self._known[key] for key in keys if key in self._known}  # now the newest
            if missing := [key[1] for key in keys if key not in found]:
                read = {r.offset: logged(r) async for r in self.records(partition, missing)}
                self._known.update({(partition, each): read.get(each) for each in missing})
            return [event for key in keys if (event := self._known.get(key))]

    async def records(self, number: int, offsets: Sequence[int]) -> AsyncIterator[Record]:
        """Those at these offsets that the log still holds. Rising offsets need fewest requests."""
        options = {"max_partition_fetch_bytes": 2**16, "fetch_max_wait_ms": 20}
        async with consumer(self._connection, **options) as kafka:
            partition, held = await self._assign(kafka, number)
            batch: dict[int, Record] = {}
            for offset in filter(held.__contains__, offsets):
                if offset not in batch:
                    kafka.seek(partition, offset)
                    batch = {record.offset: record for record in await _fetch(kafka, partition)}
                if offset in batch:
                    yield batch[offset]

    async def before(self, session: SessionSummary, end: int) -> tuple[list[Logged], int | None]:
        """The latest run's last events before offset `end`, and the next `end` if there are more.

        No index has them, so this searches the partition backwards, for a short time.
        """
        key, found = session.session_id.encode(), list[Logged]()
        deadline = time.monotonic() + _SEARCH_SECONDS
        async with consumer(self._connection, fetch_max_wait_ms=20) as kafka:
            partition, held = await self._assign(kafka, session.partition)
            first, end = max(held.start, session.first_offset), min(end, held.stop)
            while end > first and len(found) < RECENT_EVENTS and time.monotonic() < deadline:
                start = max(first, end - _SEARCH_RECORDS)
                own = [r async for r in read_between(kafka, partition, start, end) if r.key == key]
                found, end = [*filter(None, map(logged, own)), *found], start
        if len(found) > RECENT_EVENTS:
            return found[-RECENT_EVENTS:], found[-RECENT_EVENTS].offset
        return found, end if end > first else None

    async def _assign(self, kafka: AIOKafkaConsumer, number: int) -> tuple[TopicPartition, range]:
        """The partition, and the offsets that it holds."""
        partition = TopicPartition(self._connection.topics.events, number)
        kafka.assign([partition])
        start = (await kafka.beginning_offsets([partition]))[partition]
        return partition, range(start, (await kafka.end_offsets([partition]))[partition])


def logged(record: Record, chars: int | None = TEXT_CHARS) -> Logged | None:
    """None unless the record is an event of a run. Texts are cut to `chars`."""
    with suppress(InvalidEvent):
        event: Event = decode_event(record.value)
        if not isinstance(event, _NOT_OF_A_RUN):
            return Logged.of(record.offset, record.timestamp / 1000, event, chars)
    return None


async def read_between(
    kafka: AIOKafkaConsumer, partition: TopicPartition, start: int, end: int
) -> AsyncIterator[Record]:
    """The records from offset `start` to before `end`, of a partition that is assigned."""
    kafka.seek(partition, start)
    while await kafka.position(partition) < end:
        for record in await _fetch(kafka, partition):
            if record.offset < end:
                yield record


async def _fetch(kafka: AIOKafkaConsumer, partition: TopicPartition) -> list[Record]:
    """The next records, which may be none if a transaction's markers were all that came."""
    position = await kafka.position(partition)
    records = (await kafka.getmany(partition, timeout_ms=5000)).get(partition, [])
    if not records and await kafka.position(partition) == position:
        raise TimeoutError
    return records

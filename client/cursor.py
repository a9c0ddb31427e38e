"""A reader's place in a topic of decisions, which outlasts any one connection.

An offset means something only in the topic that it came from, so the topic's id is kept with it.
"""

# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false

import asyncio
import logging
import time
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from ..schemas.errors import LoopwardenError
from .connection import Connection
from .kafka import KafkaUnavailable, Record, consumer, partitions_of
from .metadata import topic_id
from .problems import ProblemLog, Refused

log = logging.getLogger(__name__)

_IDLE_CHECK_SECONDS = 1.0  # between checks of the topic's id, while no record comes
_ANSWER_SECONDS = 1.0  # for which such a check may hold up the records
_REREAD = 5000  # records, since new ones may lie where lost ones were; readers drop duplicates


class PlaceLost(Exception):
    """The topic has changed under its reader. Reading the cursor again finds the new place."""


@dataclass
class Cursor:
    """With no `offsets` yet, it starts at the topic's end unless it `reads_old` records."""

    topic: str
    reads_old: bool = False
    topic_id: bytes | None = None  # None if it is not known, or the broker has no ids
    offsets: dict[int, int] = field(default_factory=dict[int, int])  # the next of each partition
    restarts: int = 0  # how often the offsets have been found not to fit the topic
    _problems: ProblemLog = field(default_factory=lambda: ProblemLog(log))

    @asynccontextmanager
    async def read(self, connection: Connection, look_back: int = 0) -> AsyncGenerator["Reading"]:
        """Read on from here, after `look_back` earlier records of each partition."""
        async with consumer(connection, auto_offset_reset="none") as client:
            # The id comes first: if the topic is replaced after this, the next check shows it.
            found = await topic_id(client, self.topic)
            partitions = await self._assign(client)
            firsts = _by_number(await client.beginning_offsets(partitions))
            ends = _by_number(await client.end_offsets(partitions))
            self._find_place(found, firsts, ends)
            for partition in partitions:
                number = partition.partition
                client.seek(partition, max(self.offsets[number] - look_back, firsts[number]))
            yield Reading(self, client, found, ends)

    def move_to(self, partition: int, offset: int) -> None:
        """Forward only, since a reading may begin with earlier records."""
        self.offsets[partition] = max(self.offsets[partition], offset)

    async def _assign(self, client: AIOKafkaConsumer) -> list[TopicPartition]:
        try:
            return await partitions_of(client, self.topic)
        except LoopwardenError as error:
            if isinstance(error, Refused) or not self.offsets:
                raise
            missing = f"the topic {self.topic} has been deleted"
            self._problems.report("missing", f"{missing}; waiting for a new one", logging.ERROR)
            raise KafkaUnavailable(missing) from None

    def _find_place(
        self, found: bytes | None, firsts: dict[int, int], ends: dict[int, int]
    ) -> None:
        if not self.offsets:
            self.offsets = dict(firsts if self.reads_old else ends)
        elif found and self.topic_id and found != self.topic_id:
            self._restart("was deleted and created again")
        elif beyond := [n for n, offset in self.offsets.items() if offset > ends.get(n, 0)]:
            if found and self.topic_id:
                self._go_back({n: max(ends[n] - _REREAD, firsts[n]) for n in beyond})
            else:
                self._restart("was created again, or has lost its newest records")
        offsets = {number: self.offsets.get(number, 0) for number in ends}
        if deleted := sum(max(firsts[number] - offsets[number], 0) for number in ends):
            log.error(
                "Loopwarden: Kafka deleted %d decisions from %s before they were read, so stops "
                "may have been missed. Check the topic's retention",
                deleted,
                self.topic,
            )
        self.offsets = {number: max(offsets[number], firsts[number]) for number in ends}
        self.topic_id = found or self.topic_id

    def _go_back(self, offsets: dict[int, int]) -> None:
        log.error("Loopwarden: the topic %s has lost its newest records", self.topic)
        self.offsets |= offsets
        self.restarts += 1

    def _restart(self, what_happened: str) -> None:
        log.error(
            "Loopwarden: the topic %s %s. Reading it from its beginning; "
            "any earlier decisions that were not yet read are lost",
            self.topic,
            what_happened,
        )
        self.offsets = {}
        self.restarts += 1


class Reading:
    """One connection's worth of reading. `ends` are the partitions' ends when it began."""

    def __init__(
        self, cursor: Cursor, client: AIOKafkaConsumer, found: bytes | None, ends: dict[int, int]
    ) -> None:
        self.ends = ends
        self._cursor, self._client, self._topic_id = cursor, client, found
        self._checked_at = time.monotonic()

    async def fetch(self, seconds: float, max_records: int | None = None) -> list[Record]:
        """The next records, or none after so many seconds. Call `advance` once done with them."""
        try:
            batches = await self._client.getmany(
                timeout_ms=int(seconds * 1000), max_records=max_records
            )
        except OffsetOutOfRangeError:
            raise PlaceLost from None
        if batches or time.monotonic() - self._checked_at >= _IDLE_CHECK_SECONDS:
            await self._check_topic()
        return [record for batch in batches.values() for record in batch]

    async def advance(self) -> None:
        """Move the cursor past all that has been fetched."""
        for partition in self._client.assignment():
            self._cursor.move_to(partition.partition, await self._client.position(partition))

    async def is_behind(self) -> bool:
        """Whether Kafka had more records than the last fetch brought."""
        for partition in self._client.assignment():
            end = self._client.last_stable_offset(partition) or 0
            if await self._client.position(partition) < end:
                return True
        return False

    async def _check_topic(self) -> None:
        """Kafka serves a new topic at the old one's offset, if it is long enough, with no error."""
        with suppress(TimeoutError):  # a hung broker; the next check asks another
            async with asyncio.timeout(_ANSWER_SECONDS):
                if await topic_id(self._client, self._cursor.topic) != self._topic_id:
                    raise PlaceLost
        self._checked_at = time.monotonic()


def _by_number(offsets: dict[TopicPartition, int]) -> dict[int, int]:
    return {partition.partition: offset for partition, offset in offsets.items()}

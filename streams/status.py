"""How a deployment is doing, read from Kafka alone. Nothing is created or changed."""

# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any, Literal, cast

import msgspec
import orjson
from aiokafka.errors import BrokerResponseError
from msgspec import Struct

from ..client.connection import Connection
from ..client.kafka import STALL_SECONDS, KafkaUnavailable, Record, admin, consumer, partitions_of
from ..client.routing import belongs
from ..detectors.text.values import is_unknown
from ..schemas.errors import InvalidEvent
from ..schemas.events import ToolCall
from ..schemas.wire import event_from

UNNAMED = "(unnamed)"
_LETTERS_READ = 200


class Lag(Struct, frozen=True):
    """`lag` counts from the last checkpoint, so a busy worker always shows a few seconds' worth."""

    partition: int
    end: int
    lag: int


class AgentCalls(Struct):
    """The recent calls of one agent."""

    source: str
    calls: int = 0
    no_args: int = 0
    no_session_id: int = 0
    last_at: float = 0.0


class Status(Struct, frozen=True, kw_only=True):
    v: Literal[1] = 1
    prefix: str
    workers: int
    lag: int
    partitions: list[Lag]
    dead_letters: int  # that Kafka still keeps
    dead_letter_reasons: dict[str, int]  # of the last ones, the commonest first
    sources: list[AgentCalls]


class _Letter(Struct):
    reason: str


async def read_status(connection: Connection, last: int) -> Status:
    """The sources are those of the `last` records of each events partition."""
    partitions = await read_lag(connection)
    async with admin(connection) as client:
        (answer,) = await client.describe_consumer_groups([connection.topics.worker_group])
    dead_letters, reasons = await _dead_letters(connection)
    return Status(
        prefix=connection.prefix,
        workers=len(cast(Any, answer).groups[0][5]),
        lag=sum(each.lag for each in partitions),
        partitions=partitions,
        dead_letters=dead_letters,
        dead_letter_reasons=dict(reasons.most_common(5)),
        sources=await _sources(connection, last),
    )


async def read_lag(connection: Connection) -> list[Lag]:
    async with consumer(connection) as reader, admin(connection) as client:
        partitions = await partitions_of(reader, connection.topics.events)
        committed = await _committed(client, connection.topics.worker_group)
        starts = await reader.beginning_offsets(partitions)
        ends = await reader.end_offsets(partitions)
    done = {p: max(starts[p], committed[p].offset if p in committed else 0) for p in partitions}
    return [Lag(p.partition, ends[p], max(ends[p] - done[p], 0)) for p in partitions]


async def _committed(client: Any, group: str) -> Any:
    """A new or restarted broker has no coordinator for a group until it has loaded the offsets."""
    deadline = time.monotonic() + STALL_SECONDS
    while True:
        try:
            return await client.list_consumer_group_offsets(group)
        except BrokerResponseError as error:
            if not error.retriable or time.monotonic() > deadline:
                raise
        await asyncio.sleep(0.2)


async def _dead_letters(connection: Connection) -> tuple[int, Counter[str]]:
    reasons = Counter[str]()
    async with consumer(connection) as reader:
        partitions = await partitions_of(reader, connection.topics.dead_letter)
        starts = await reader.beginning_offsets(partitions)
        ends = await reader.end_offsets(partitions)
        async for record in _tail(reader, _LETTERS_READ):
            try:
                reasons[msgspec.json.decode(record.value or b"", type=_Letter).reason] += 1
            except ValueError:
                reasons["(not a dead letter)"] += 1
    return sum(ends[p] - starts[p] for p in partitions), reasons


async def _sources(connection: Connection, last: int) -> list[AgentCalls]:
    sources: dict[str, AgentCalls] = {}
    async with consumer(connection) as reader:
        partitions = len(await partitions_of(reader, connection.topics.events))
        async for record in _tail(reader, last):
            call, has_session = _call_in(record)
            # A worker republishes a call that has the wrong key. Count only that copy.
            if call and (
                not has_session or belongs(call, record.key, record.partition, partitions)
            ):
                name = call.agent or UNNAMED
                source = sources.setdefault(name, AgentCalls(name))
                source.calls += 1
                source.no_args += is_unknown(call.args)
                source.no_session_id += not has_session
                source.last_at = max(source.last_at, record.timestamp / 1000)
    return sorted(sources.values(), key=lambda each: (-each.calls, each.source))


def _call_in(record: Record) -> tuple[ToolCall | None, bool]:
    """The record's tool call, even if it lacks a session id, and whether it has one."""
    try:
        fields = orjson.loads(record.value or b"")
        lacks_id = isinstance(fields, dict) and not cast(Any, fields).get("session_id")
        event = event_from(fields | {"session_id": UNNAMED} if lacks_id else fields)
    except (orjson.JSONDecodeError, InvalidEvent):
        return None, False
    return event if type(event) is ToolCall else None, not lacks_id


async def _tail(reader: Any, count: int) -> AsyncIterator[Record]:
    """The last records of each partition that `reader` is assigned."""
    ends = await reader.end_offsets([*reader.assignment()])
    for partition, start in (await reader.beginning_offsets([*ends])).items():
        reader.seek(partition, max(start, ends[partition] - count))
    clock = asyncio.get_running_loop().time
    last_record_at = clock()
    while left := [p for p, end in ends.items() if await reader.position(p) < end]:
        for partition, batch in (await reader.getmany(*left, timeout_ms=200)).items():
            last_record_at = clock()
            for record in batch:
                if record.offset < ends[partition]:
                    yield record
        if clock() - last_record_at > STALL_SECONDS:
            raise KafkaUnavailable(f"Kafka stopped sending {left[0].topic}")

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
from ..client.pricing import unpriced_model
from ..client.routing import belongs
from ..detectors.text.values import is_unknown
from ..schemas.budgets import SharedBudget
from ..schemas.errors import InvalidEvent
from ..schemas.events import ModelTurn, ToolCall
from ..schemas.wire import event_from
from .budgets import members, read_latest
from .stats.gaps import Gaps, ShownGap, shown
from .stats.reports import BudgetState, Gap

UNNAMED = "(unnamed)"
_LETTERS_READ = 200


class Lag(Struct, frozen=True):
    """`lag` counts from the last checkpoint, so a busy worker always shows a few seconds' worth."""

    partition: int
    end: int
    lag: int


class AgentCalls(Struct):
    """The recent calls and model turns of one agent."""

    source: str
    calls: int = 0
    no_args: int = 0
    no_session_id: int = 0
    last_at: float = 0.0
    turns: int = 0


class Status(Struct, frozen=True, kw_only=True):
    v: Literal[1] = 1
    prefix: str
    workers: int
    lag: int
    partitions: list[Lag]
    dead_letters: int  # that Kafka still keeps
    dead_letter_reasons: dict[str, int]  # of the last ones, the commonest first
    sources: list[AgentCalls]
    budgets: list[BudgetState]
    unenforced_budgets: dict[str, SharedBudget]  # by name: no fleet app follows them
    gaps: list[ShownGap]


class _Letter(Struct):
    reason: str


async def read_status(connection: Connection, last: int) -> Status:
    """The sources are those of the `last` records of each events partition."""
    partitions = await read_lag(connection)
    latest = await read_latest(connection)
    sources, gaps = await _sources(connection, last)
    dead_letters, reasons = await _dead_letters(connection)
    return Status(
        prefix=connection.prefix,
        workers=await members(connection, connection.topics.worker_group),
        lag=sum(each.lag for each in partitions),
        partitions=partitions,
        dead_letters=dead_letters,
        dead_letter_reasons=dict(reasons.most_common(5)),
        sources=sources,
        budgets=latest.states,
        unenforced_budgets=latest.unenforced,
        gaps=shown([*latest.gaps, *gaps.since(time.time())]),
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


async def _sources(connection: Connection, last: int) -> tuple[list[AgentCalls], Gaps]:
    """Models with no price are found here too, so that they show without a worker."""
    sources: dict[str, AgentCalls] = {}
    gaps = Gaps()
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
                if isinstance(call, ToolCall):
                    source.calls += 1
                    source.no_args += is_unknown(call.args)
                else:
                    source.turns += 1
                if model := unpriced_model(call):
                    gaps.add(Gap("no_price", model), record.timestamp / 1000)
                source.no_session_id += not has_session
                source.last_at = max(source.last_at, record.timestamp / 1000)
    return sorted(sources.values(), key=lambda each: (-each.calls - each.turns, each.source)), gaps


def _call_in(record: Record) -> tuple[ToolCall | ModelTurn | None, bool]:
    """The record's call or model turn, even if it lacks a session id, and whether it has one."""
    try:
        fields = orjson.loads(record.value or b"")
        lacks_id = isinstance(fields, dict) and not cast(Any, fields).get("session_id")
        event = event_from(fields | {"session_id": UNNAMED} if lacks_id else fields)
    except (orjson.JSONDecodeError, InvalidEvent):
        return None, False
    return event if isinstance(event, ToolCall | ModelTurn) else None, not lacks_id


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

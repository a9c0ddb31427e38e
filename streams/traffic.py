"""What agents have lately sent, read from the end of the events topic."""

# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import Any, cast

import orjson
from msgspec import Struct

from ..client.connection import Connection
from ..client.kafka import STALL_SECONDS, KafkaUnavailable, Record, consumer, partitions_of
from ..client.pricing import unpriced_model
from ..client.routing import belongs
from ..detectors.text.values import is_unknown
from ..schemas.errors import InvalidEvent
from ..schemas.events import Checkpoint, Event, ModelTurn, SessionStart, ToolCall
from ..schemas.wire import event_from
from .stats.gaps import Gaps
from .stats.reports import UNNAMED, Gap


class AgentCalls(Struct):
    """The recent calls and model turns of one agent."""

    source: str
    calls: int = 0
    no_args: int = 0
    no_session_id: int = 0
    last_at: float = 0.0
    turns: int = 0


@dataclass
class Traffic:
    since: float  # by the log's time; every record from then on has been read
    by_agent: dict[str, AgentCalls] = field(default_factory=dict[str, AgentCalls])
    tools: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # by agent
    with_cost: set[str] = field(default_factory=set[str])  # the agents that have sent any
    gaps: Gaps = field(default_factory=Gaps)  # models with no price, which so show with no worker
    _agents: dict[str, str] = field(default_factory=dict[str, str])  # by session

    @property
    def sources(self) -> list[AgentCalls]:
        """The busiest first."""
        return sorted(self.by_agent.values(), key=lambda s: (-s.calls - s.turns, s.source))

    def add(self, event: Event, at: float, has_session: bool) -> None:
        if not isinstance(event, ToolCall | ModelTurn | Checkpoint | SessionStart):
            return
        if event.agent and has_session:
            self._agents[event.session_id] = event.agent
        name = event.agent or self._agents.get(event.session_id, UNNAMED)
        tools = self.tools[name]
        if not isinstance(event, SessionStart) and event.cost_usd is not None:
            self.with_cost.add(name)
        if isinstance(event, Checkpoint | SessionStart):
            return
        source = self.by_agent.setdefault(name, AgentCalls(name))
        if isinstance(event, ToolCall):
            tools.add(event.tool)
            source.calls += 1
            source.no_args += is_unknown(event.args)
        else:
            source.turns += 1
        if model := unpriced_model(event):
            self.gaps.add(Gap("no_price", model), at)
        source.no_session_id += not has_session
        source.last_at = max(source.last_at, at)


async def read_traffic(
    connection: Connection,
    last: int,
    since: float = 0.0,
    on_event: Callable[[Event, float], None] = lambda event, at: None,
) -> Traffic:
    """From at most the `last` records of each partition. `on_event` gets the log's time too."""
    traffic = Traffic(since)
    async with consumer(connection) as reader:
        partitions = await partitions_of(reader, connection.topics.events)
        starts = await reader.beginning_offsets(partitions)
        ends = await reader.end_offsets(partitions)
        cut_short = {p.partition for p in partitions if ends[p] - starts[p] > last}
        async for record in tail(reader, last):
            at = record.timestamp / 1000
            if record.partition in cut_short:
                cut_short.remove(record.partition)
                traffic.since = max(traffic.since, at)
            event, has_session = _event_in(record) if at >= since else (None, False)
            # A worker republishes an event that has the wrong key. Count only that copy.
            if event and (
                not has_session or belongs(event, record.key, record.partition, len(partitions))
            ):
                traffic.add(event, at, has_session)
                on_event(event, at)
    return traffic


def _event_in(record: Record) -> tuple[Event | None, bool]:
    """The record's event, even if it lacks a session id, and whether it has one."""
    try:
        fields = orjson.loads(record.value or b"")
        lacks_id = isinstance(fields, dict) and not cast(Any, fields).get("session_id")
        return event_from(fields | {"session_id": UNNAMED} if lacks_id else fields), not lacks_id
    except (orjson.JSONDecodeError, InvalidEvent):
        return None, False


async def tail(reader: Any, count: int) -> AsyncIterator[Record]:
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

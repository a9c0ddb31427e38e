"""What one events partition adds to the fleet's totals.

These statistics remember the last offset that they counted, and are saved before the sessions are.
After a crash, every event beyond that offset is therefore judged again and counted, and none
before it is counted twice.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Literal, Self

import msgspec
from msgspec import Struct, field

from ...detectors import Holds
from ...detectors.classify.facts import CallFacts
from ...detectors.patterns import PatternTracker
from ...detectors.patterns.steps import Step
from ...detectors.result import EventResult
from ...detectors.state.stored import unpack
from ...detectors.text.values import sample
from ...schemas.decisions import Decision
from ...schemas.events import Event, ModelTurn
from .gaps import Gaps
from .reports import (
    ERROR_BYTES,
    MAX_SUCCESSES,
    NO_TOOL,
    SLOT_SECONDS,
    UNNAMED,
    Cell,
    DecisionSummary,
    Gap,
    Minute,
    NameLimits,
    ReadPosition,
    SessionSummary,
    Slot,
    Spend,
    StatsReport,
    ToolOutcome,
    caller_key,
)
from .session import SessionStats
from .spending import Spending

log = logging.getLogger(__name__)

ITEMS_PER_REPORT = 250
_MAX_TOOLS_A_MINUTE = 64  # of one session
_encode = msgspec.msgpack.Encoder().encode


class _Saved(Struct, array_like=True):
    version: Literal[1] = 1
    offset: int = -1
    at: float = 0.0
    minute: Minute = field(default_factory=lambda: Minute(0))
    spends: list[Spend] = []
    gaps: list[tuple[Gap, float]] = []


class PartitionStats:
    def __init__(self, partition: int, saved: _Saved | None = None) -> None:
        saved = saved or _Saved()
        self._partition = partition
        self._counted, self._at, self._minute = saved.offset, saved.at, saved.minute
        self.spending = Spending(partition, saved.spends, Gaps(saved.gaps))
        self._names = NameLimits()
        for pair in self._minute.cells:
            self._names.fit(*pair)
        self._queued: list[tuple[SessionStats, Event, EventResult, int, float]] = []
        self._closed: list[Minute] = []
        self._changed: dict[str, SessionSummary] = {}
        self._outcomes: dict[tuple[str, str], ToolOutcome] = {}
        self._successes = defaultdict[str, dict[str, float]](dict)  # by tool and session: when
        self._failing: set[tuple[str, str]] = set()  # sessions and tools, in this minute
        self._were_failing: set[tuple[str, str]] = set()  # and in the one before
        self._reported = self._minutes_reported = -1  # the offsets of the last reports

    @property
    def offset(self) -> int:
        """Of the last record that has been counted."""
        return self._counted

    def observe(
        self, stats: SessionStats | None, event: Event, result: EventResult, offset: int, at: float
    ) -> SessionStats | None:
        """Queue an event that has just been processed, and return its session's statistics.

        The next `advance` or `reports` counts it, and brings those statistics up to date.
        """
        if result.session and (result.seq is not None or result.decisions):
            if stats is None:
                stats = SessionStats(1, SessionSummary(event.session_id, self._partition, at, at))
            stats.summary.hits = result.session.enforced.hits
            self._queued.append((stats, event, result, offset, at))
        return stats

    def advance(self, offset: int, at: float) -> None:
        """Count what is queued. Every record up to `offset` has now been handled."""
        self._count_queued()
        if offset > self._counted:
            self._counted, self._at = offset, at

    def reports(self, holds: Holds, minutes: bool = True) -> Iterator[bytes]:
        """What has changed since the last call. The minutes, being larger, may be left to wait."""
        self._count_queued()
        paused_until, no_position = holds.until.get("pause", 0.0), ReadPosition(self._partition)
        last = StatsReport(1, ReadPosition(self._partition, self._counted, self._at, paused_until))
        if minutes and self._minutes_reported < self._minute.offset:
            self._minutes_reported = self._minute.offset
            closed, self._closed = self._closed, []
            yield from (_encode(StatsReport(1, no_position, [old])) for old in closed)
            last.minutes = [self._minute]
        sessions, outcomes = list(self._changed.values()), list(self._outcomes.values())
        self._changed, self._outcomes = {}, {}
        while max(len(sessions), len(outcomes)) > ITEMS_PER_REPORT:
            some = sessions[:ITEMS_PER_REPORT], outcomes[:ITEMS_PER_REPORT]
            yield _encode(StatsReport(1, no_position, [], *some))
            del sessions[:ITEMS_PER_REPORT], outcomes[:ITEMS_PER_REPORT]
        if sessions or outcomes or last.minutes or self._reported < self._counted:
            self._reported = self._counted
            last.sessions, last.outcomes = sessions, outcomes
            last.successes = self._take_successes()
            yield _encode(last)

    def dump(self) -> bytes:
        """To be stored only once the reports so far have been acknowledged."""
        spends, gaps = self.spending.spends(), self.spending.gaps.since(self._at)
        return _encode(_Saved(1, self._counted, self._at, self._minute, spends, gaps))

    @classmethod
    def load(cls, partition: int, data: bytes) -> Self:
        return cls(partition, unpack(data, _Saved))

    def _count_queued(self) -> None:
        """In several passes, which is faster than doing everything for one event at a time."""
        queued, self._queued = self._queued, []
        calls: list[tuple[PatternTracker, CallFacts, int, Cell]] = []
        for stats, event, result, offset, at in queued:
            summary = self._changed[event.session_id] = stats.summary
            summary.offset, seq, call = offset, result.seq, result.call
            if seq is not None:
                stats.add_event(event, result, offset, at)
            cell, slot = self._place_in_minute(stats, event, result, offset, at)
            if call and seq is not None:
                _count_call(summary, call, cell, slot)
                if stats.patterns is None:
                    stats.patterns = PatternTracker()
                calls.append((stats.patterns, call, seq, cell))
                if offset > self._counted:
                    self._note_outcome(call, at, has_failed=summary.errors > 0)
            elif type(event) is ModelTurn and seq is not None:
                _count_turn(summary, cell, slot)
            if result.cost_usd or result.tokens:
                _count_spend(summary, result, cell, slot)
            for decision in result.decisions:
                _count_decision(stats, decision, at, cell, slot)
        _count_patterns(calls)

    def _place_in_minute(
        self, stats: SessionStats, event: Event, result: EventResult, offset: int, at: float
    ) -> tuple[Cell, Slot]:
        """Count the session as live in the event's minute, and return the totals to add to.

        They are throwaway ones if the event was counted before a crash.
        """
        agent = event.agent or stats.summary.agent or UNNAMED
        tool = result.call.event.tool if result.call else NO_TOOL
        second = int(at)
        start = second - second % 60
        new_in_minute = stats.minute < start and result.accepted
        if new_in_minute:
            stats.minute, stats.tools = start, []
        tools = stats.tools
        new_to_tool = tool not in tools and tool != NO_TOOL and len(tools) < _MAX_TOOLS_A_MINUTE
        if new_to_tool:
            tools.append(tool)
        if offset <= self._counted:
            return Cell(), Slot()
        if start > self._minute.start:
            self._begin_minute(start)
        minute = self._minute
        minute.offset = offset
        cell = minute.cells.get((agent, tool)) or self._cell(agent, tool)
        if new_to_tool:
            cell.sessions += 1
        if new_in_minute:
            self._cell(agent, NO_TOOL).sessions += 1
        return cell, minute.slots[second % 60 // SLOT_SECONDS if start == minute.start else 0]

    def _cell(self, agent: str, tool: str) -> Cell:
        cells, pair = self._minute.cells, self._names.fit(agent, tool)
        if pair not in cells:
            cells[pair] = Cell()
        return cells[pair]

    def _begin_minute(self, start: int) -> None:
        if self._minutes_reported < self._minute.offset:
            self._closed.append(self._minute)
        self._minute, self._names = Minute(start), NameLimits()
        self._failing, self._were_failing = set(), self._failing

    def _note_outcome(self, call: CallFacts, at: float, has_failed: bool) -> None:
        """Outages are found from each failure, the first success after one, and who succeeds."""
        key = session_id, tool = call.event.session_id, call.event.tool
        if call.failure:
            self._failing.add(key)
            self._outcomes[key] = ToolOutcome(*key, sample(call.output or b"", ERROR_BYTES), at)
            self._successes[tool].pop(session_id, None)
            return
        self._successes[tool][session_id] = at
        if has_failed and (key in self._failing or key in self._were_failing):
            self._failing.discard(key)
            self._were_failing.discard(key)
            self._outcomes[key] = ToolOutcome(*key, None, at)

    def _take_successes(self) -> dict[str, dict[int, float]]:
        taken = {
            tool: {caller_key(name): times[name] for name in islice(reversed(times), MAX_SUCCESSES)}
            for tool, times in self._successes.items()
            if times
        }
        self._successes.clear()
        return taken


def _count_patterns(calls: list[tuple[PatternTracker, CallFacts, int, Cell]]) -> None:
    """An error here is only logged, or the call would crash every worker that took it over."""
    steps: list[tuple[PatternTracker, Step, Cell]] = []
    for tracker, call, seq, cell in calls:
        try:
            steps.append((tracker, tracker.step_for(call, seq), cell))
        except Exception:
            log.exception("Cannot describe a call", extra={"session_id": call.event.session_id})
    for tracker, step, cell in steps:
        try:
            for found in tracker.observe_step(step):
                cell.patterns[found.pattern] = cell.patterns.get(found.pattern, 0) + 1
        except Exception:
            log.exception("Cannot look for patterns", extra={"tool": step.tool})


def _count_call(summary: SessionSummary, call: CallFacts, cell: Cell, slot: Slot) -> None:
    summary.calls += 1
    summary.calls_since_stop += 1
    cell.calls += 1
    slot.calls += 1
    if call.failure:
        summary.errors += 1
        cell.errors += 1
        slot.errors += 1
    if call.args is None:
        cell.no_args += 1


def _count_turn(summary: SessionSummary, cell: Cell, slot: Slot) -> None:
    summary.turns += 1
    summary.calls_since_stop += 1
    cell.turns += 1
    slot.turns += 1


def _count_spend(summary: SessionSummary, result: EventResult, cell: Cell, slot: Slot) -> None:
    summary.cost_usd += result.cost_usd
    cell.cost_usd += result.cost_usd
    slot.cost_usd += result.cost_usd
    if cell.tokens + summary.tokens + result.tokens < 2**62:  # more could not be stored
        summary.tokens += result.tokens
        cell.tokens += result.tokens


def _count_decision(
    stats: SessionStats, decision: Decision, at: float, cell: Cell, slot: Slot
) -> None:
    action, shadow = decision.action, decision.shadow
    name = f"{'shadow ' * shadow}{action} {decision.strategy}"
    cell.decisions[name] = cell.decisions.get(name, 0) + 1
    if not shadow:
        slot.warnings += action == "warn"
        if decision.is_kill and not stats.summary.killed:  # a stop and its escalation are one kill
            cell.kills += 1
            slot.kills += 1
    stats.add_decision(DecisionSummary.of(decision, at, stats.summary.offset))

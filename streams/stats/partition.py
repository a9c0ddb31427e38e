"""What one events partition adds to the fleet's totals.

These statistics remember the last offset that they counted, and are saved before the sessions are.
After a crash, every event beyond that offset is therefore judged again and counted, and none
before it is counted twice.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Literal, Self

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from ...detectors import Holds
from ...detectors.classify.facts import CallFacts
from ...detectors.patterns import PatternTracker
from ...detectors.result import EventResult
from ...detectors.state.stored import unpack
from ...detectors.text.values import sample
from ...schemas.events import Event, Labels, ModelTurn, Review
from .counting import (
    count_call,
    count_decisions,
    count_model_and_labels,
    count_patterns,
    count_spend,
    count_turn,
)
from .gaps import Gaps
from .reports import (
    ERROR_BYTES,
    MAX_SUCCESSES,
    NO_TOOL,
    SLOT_SECONDS,
    UNNAMED,
    Cell,
    Gap,
    Minute,
    NameLimits,
    ReadPosition,
    Slot,
    Spend,
    StatsReport,
    ToolOutcome,
    caller_key,
)
from .session import SessionStats
from .spending import Spending
from .summaries import ReviewSummary, SessionSummary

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
        self._queued: list[tuple[SessionStats, Event, EventResult, int, float, Labels | None]] = []
        self._closed: list[Minute] = []
        self._changed: dict[str, SessionSummary] = {}
        # A session as it was just after each decision, so that the fleet app misses none.
        self._at_decisions: list[SessionSummary] = []
        self._reviews: list[ReviewSummary] = []
        self._outcomes: dict[tuple[str, str], ToolOutcome] = {}
        self._successes = defaultdict[str, dict[str, float]](dict)  # by tool and session: when
        self._failing: dict[tuple[str, str], ToolOutcome] = {}  # the latest, in this minute
        self._were_failing: dict[tuple[str, str], ToolOutcome] = {}  # and in the one before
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
            self._queued.append((stats, event, result, offset, at, result.session.labels))
        return stats

    def add_review(self, review: Review, offset: int, at: float) -> None:
        self._reviews.append(
            ReviewSummary(review.decision_id, review.verdict, review.reason, at, offset)
        )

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
        sessions = [*self._at_decisions, *self._changed.values()]
        outcomes, reviews = [*self._outcomes.values()], self._reviews
        self._at_decisions, self._changed, self._outcomes, self._reviews = [], {}, {}, []
        while max(len(sessions), len(outcomes)) > ITEMS_PER_REPORT:
            some = sessions[:ITEMS_PER_REPORT], outcomes[:ITEMS_PER_REPORT]
            yield _encode(StatsReport(1, no_position, [], *some))
            del sessions[:ITEMS_PER_REPORT], outcomes[:ITEMS_PER_REPORT]
        if sessions or outcomes or last.minutes or self._reported < self._counted:
            self._reported = self._counted
            last.sessions, last.outcomes = sessions, outcomes
            last.successes = self._take_successes()
            yield _encode(last)
        for start in range(0, len(reviews), ITEMS_PER_REPORT):  # after the stops that they name
            yield _encode(
                StatsReport(1, no_position, reviews=reviews[start : start + ITEMS_PER_REPORT])
            )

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
        for stats, event, result, offset, at, labels in queued:
            summary = self._changed[event.session_id] = stats.summary
            summary.offset, seq, call = offset, result.seq, result.call
            if seq is not None:
                stats.add_event(event, result, offset, at)
            cell, slot = self._place_in_minute(stats, event, result, offset, at)
            if call and seq is not None:
                count_call(summary, call, cell, slot)
                if stats.patterns is None:
                    stats.patterns = PatternTracker()
                calls.append((stats.patterns, call, seq, cell))
                if offset > self._counted:
                    self._note_outcome(call, at, has_failed=summary.errors > 0)
            elif type(event) is ModelTurn and seq is not None:
                count_turn(summary, cell, slot)
            if result.cost_usd or result.tokens:
                count_spend(summary, result, cell, slot)
                if offset > self._counted:
                    count_model_and_labels(self._minute, event, result, labels)
            if result.decisions:
                count_decisions(stats, event, result, at, cell, slot)
                self._at_decisions.append(replace(self._changed.pop(event.session_id)))
        count_patterns(calls)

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
        self._failing, self._were_failing = {}, self._failing

    def _note_outcome(self, call: CallFacts, at: float, has_failed: bool) -> None:
        """Outages are found from each failure, the first success after one, and who succeeds."""
        key = session_id, tool = call.event.session_id, call.event.tool
        if call.failure:
            last = self._failing.get(key) or self._were_failing.get(key)
            since = last.since if last and at - last.at <= 60 else at
            error = sample(call.output or b"", ERROR_BYTES)
            self._outcomes[key] = self._failing[key] = ToolOutcome(*key, error, at, since)
            self._successes[tool].pop(session_id, None)
            return
        self._successes[tool][session_id] = at
        if has_failed and (key in self._failing or key in self._were_failing):
            self._failing.pop(key, None)
            self._were_failing.pop(key, None)
            self._outcomes[key] = ToolOutcome(*key, None, at)

    def _take_successes(self) -> dict[str, dict[int, float]]:
        taken = {
            tool: {caller_key(name): times[name] for name in islice(reversed(times), MAX_SUCCESSES)}
            for tool, times in self._successes.items()
            if times
        }
        self._successes.clear()
        return taken

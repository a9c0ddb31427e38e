"""The worker's side: what one events partition adds to the fleet's totals.

A tally remembers the last offset that it counted, and is saved before the sessions are. After a
crash, every event beyond that offset is therefore judged again and counted, and none before it
is counted twice.
"""

import logging
from collections.abc import Iterator, Sequence
from typing import Literal, Self

import msgspec
from msgspec import Struct, field

from ...detectors import Holds, Session
from ...detectors.fingerprints import as_bytes, is_unknown, sample
from ...detectors.patterns import PatternTracker
from ...detectors.session import unpack
from ...schemas.decisions import Decision
from ...schemas.events import Checkpoint, Event, Pardon, Resume, SessionEnd, Stop, ToolCall
from .reports import (
    ERROR_BYTES,
    NO_TOOL,
    OFFSET_BYTES,
    SLOT_SECONDS,
    TRAIL_EVENTS,
    UNNAMED,
    Attempt,
    Cell,
    Minute,
    Names,
    Progress,
    Report,
    Row,
    Ruling,
    Slot,
)

log = logging.getLogger(__name__)

MAX_RULINGS = 6
ITEMS_PER_REPORT = 250
_TRAIL_KEPT = (TRAIL_EVENTS - 1) * OFFSET_BYTES
_encode = msgspec.msgpack.Encoder().encode


class Trace(Struct, array_like=True, gc=False):
    """What the tally keeps for one session. It is saved with the session's snapshot."""

    version: Literal[1]
    row: Row
    position: int = 0  # the session's, which moves only when it accepts an event
    patterns: PatternTracker | None = None
    minute: int = -1  # the last in which it was counted as live
    tools: list[str] = []  # those that it has called in that minute
    open_cost_usd: float = 0.0  # of its calls since its last checkpoint
    open_tokens: int = 0


# An event with its seq (None unless the session accepted it), whether it is a call that failed,
# the session's hits, the decisions, and its offset and time.
_Noted = tuple[Trace, Event, int | None, bool, int, Sequence[Decision], int, float]


class _Saved(Struct, array_like=True):
    version: Literal[1] = 1
    offset: int = -1
    at: float = 0.0
    minute: Minute = field(default_factory=lambda: Minute(0))


class Tally:
    def __init__(self, partition: int, saved: _Saved | None = None) -> None:
        saved = saved or _Saved()
        self._partition = partition
        self._counted, self._at, self._minute = saved.offset, saved.at, saved.minute
        self._names = Names()
        for pair in self._minute.cells:
            self._names.fit(*pair)
        self._noted: list[_Noted] = []
        self._closed: list[Minute] = []
        self._rows: dict[str, Row] = {}
        self._attempts: dict[tuple[str, str], Attempt] = {}
        self._failing: set[tuple[str, str]] = set()  # sessions and tools, in this minute
        self._were_failing: set[tuple[str, str]] = set()  # and in the one before
        self._reported = self._minutes_reported = -1  # the offsets at which they last were

    @property
    def offset(self) -> int:
        """Of the last record that has been counted."""
        return self._counted

    def observe(
        self,
        trace: Trace | None,
        event: Event,
        session: Session,
        decisions: Sequence[Decision],
        offset: int,
        at: float,
    ) -> Trace | None:
        """Note an event that has just been judged, and return its session's trace.

        It is counted, and the trace brought up to date, by the next `advance` or `reports`.
        """
        position = session.position
        accepted = position != (trace.position if trace else 0)
        if not accepted and not decisions:
            return trace  # a duplicate, or a tick that changed nothing
        trace = trace or Trace(1, Row(event.session_id, self._partition, at, at))
        trace.position = position
        seq = session.last_seq if accepted else None
        failed = type(event) is ToolCall and _failed(event, session)
        hits = session.enforced.hits
        self._noted.append((trace, event, seq, failed, hits, decisions, offset, at))
        return trace

    def advance(self, offset: int, at: float) -> None:
        """Every record up to this one has been observed, or was none of the tally's business."""
        self._count_noted()
        if offset > self._counted:
            self._counted, self._at = offset, at

    def reports(self, holds: Holds, minutes: bool = True) -> Iterator[bytes]:
        """What has changed since the last call. The minutes, being larger, may be left to wait."""
        self._count_noted()
        progress = Progress(self._partition, self._counted, self._at, holds.until.get("pause", 0.0))
        report = Report(1, progress)
        if minutes and self._minutes_reported < self._minute.offset:
            self._minutes_reported = self._minute.offset
            closed, self._closed = self._closed, []
            yield from (_encode(Report(1, Progress(self._partition), [old])) for old in closed)
            report.minutes = [self._minute]
        rows, attempts = list(self._rows.values()), list(self._attempts.values())
        self._rows, self._attempts = {}, {}
        while max(len(rows), len(attempts)) > ITEMS_PER_REPORT:
            some = rows[:ITEMS_PER_REPORT], attempts[:ITEMS_PER_REPORT]
            yield _encode(Report(1, Progress(self._partition), [], *some))
            del rows[:ITEMS_PER_REPORT], attempts[:ITEMS_PER_REPORT]
        if rows or attempts or report.minutes or self._reported < self._counted:
            self._reported = self._counted
            report.rows, report.attempts = rows, attempts
            yield _encode(report)

    def dump(self) -> bytes:
        """To be stored only once the reports so far have been acknowledged."""
        return _encode(_Saved(1, self._counted, self._at, self._minute))

    @classmethod
    def load(cls, partition: int, data: bytes) -> Self:
        return cls(partition, unpack(data, _Saved))

    def _count_noted(self) -> None:
        """In passes of their own, which is kinder to the processor's caches."""
        noted, self._noted = self._noted, []
        calls: list[tuple[PatternTracker, ToolCall, int, Cell]] = []
        for trace, event, seq, failed, hits, decisions, offset, at in noted:
            row = self._rows[event.session_id] = trace.row
            row.offset, row.hits = offset, hits
            if seq is not None:
                _accept(row, event, at)
            cell, slot = self._place(trace, event, offset, at, seq is not None)
            if seq is not None and type(event) is ToolCall:
                _count_call(trace, event, failed, cell, slot)
                patterns = trace.patterns = trace.patterns or PatternTracker()
                calls.append((patterns, event, seq, cell))
                if row.errors and offset > self._counted:
                    self._note_attempt(event, failed, at)
            elif seq is not None:
                _count_other(trace, event, cell, slot)
            for decision in decisions:
                _count_decision(row, decision, at, cell, slot)
        for patterns, call, seq, cell in calls:
            try:
                for found in patterns.observe(call, seq):
                    cell.patterns[found.pattern] = cell.patterns.get(found.pattern, 0) + 1
            except Exception:  # or this call would end every worker that took it over
                log.exception("Cannot look for patterns", extra={"session_id": call.session_id})

    def _place(
        self, trace: Trace, event: Event, offset: int, at: float, accepted: bool
    ) -> tuple[Cell, Slot]:
        """Where the event counts. One that has been counted already gets scrap paper."""
        agent = event.agent or trace.row.agent or UNNAMED
        tool = event.tool if type(event) is ToolCall else NO_TOOL
        second = int(at)
        start = second - second % 60
        new_in_minute = trace.minute < start and accepted
        if new_in_minute:
            trace.minute, trace.tools = start, []
        new_to_tool = tool not in trace.tools and tool != NO_TOOL and len(trace.tools) < 64
        if new_to_tool:
            trace.tools.append(tool)
        if offset <= self._counted:
            return Cell(), Slot()
        if start > self._minute.start:
            self._begin(start)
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

    def _begin(self, start: int) -> None:
        if self._minutes_reported < self._minute.offset:
            self._closed.append(self._minute)
        self._minute, self._names = Minute(start), Names()
        self._failing, self._were_failing = set(), self._failing

    def _note_attempt(self, call: ToolCall, failed: bool, at: float) -> None:
        key = call.session_id, call.tool
        if failed:
            self._failing.add(key)
            error = sample(as_bytes(call.output) or b"", ERROR_BYTES)
            self._attempts[key] = Attempt(*key, error, at)
        elif key in self._failing or key in self._were_failing:
            self._failing.discard(key)
            self._were_failing.discard(key)
            self._attempts[key] = Attempt(*key, None, at)


def _accept(row: Row, event: Event, at: float) -> None:
    if row.outcome is not None and type(event) not in (Stop, Pardon, Resume):
        row.outcome = row.standing = None  # a new run under the same id
        row.events, row.trail, row.restarted_at = 0, b"", row.last_at
        row.agent, row.parent = event.agent or row.agent, event.parent_session_id or row.parent
    if row.agent is None:
        row.agent = event.agent
    if row.parent is None:
        row.parent = event.parent_session_id
    row.events += 1
    row.last_at = at
    row.trail = row.trail[-_TRAIL_KEPT:] + row.offset.to_bytes(OFFSET_BYTES)


def _failed(call: ToolCall, session: Session) -> bool:
    """Where the runtime does not say, as the core has read the reply."""
    if call.status is not None:
        return call.status == "error"
    window = session.memory.window
    return bool(window) and window[-1].failed and window[-1].seq == session.last_seq


def _count_call(trace: Trace, call: ToolCall, failed: bool, cell: Cell, slot: Slot) -> None:
    row = trace.row
    row.calls += 1
    row.calls_since += 1
    cell.calls += 1
    slot.calls += 1
    if failed:
        row.errors += 1
        cell.errors += 1
        slot.errors += 1
    if is_unknown(call.args):
        cell.no_args += 1
    if call.cost_usd or call.tokens:
        _spend(trace, call.cost_usd or 0.0, call.tokens or 0, cell, slot)


def _count_other(trace: Trace, event: Event, cell: Cell, slot: Slot) -> None:
    row = trace.row
    if isinstance(event, Checkpoint):  # its cost includes that of its calls
        cost = max((event.cost_usd or 0.0) - trace.open_cost_usd, 0.0)
        _spend(trace, cost, max((event.tokens or 0) - trace.open_tokens, 0), cell, slot)
        trace.open_cost_usd, trace.open_tokens = 0.0, 0
    elif isinstance(event, SessionEnd):
        row.outcome = event.outcome or "ended"
        trace.patterns, trace.open_cost_usd, trace.open_tokens = None, 0.0, 0
    elif isinstance(event, Pardon | Resume):
        row.lifted_at = row.last_at


def _spend(trace: Trace, cost: float, tokens: int, cell: Cell, slot: Slot) -> None:
    trace.open_cost_usd += cost
    trace.row.cost_usd += cost
    cell.cost_usd += cost
    slot.cost_usd += cost
    if cell.tokens + trace.row.tokens < 2**62:  # beyond that they could not be stored
        trace.open_tokens += tokens
        trace.row.tokens += tokens
        cell.tokens += tokens


def _count_decision(row: Row, decision: Decision, at: float, cell: Cell, slot: Slot) -> None:
    action, shadow = decision.action, decision.shadow
    name = f"{'shadow ' * shadow}{action} {decision.strategy}"
    cell.decisions[name] = cell.decisions.get(name, 0) + 1
    ruling = Ruling(
        decision.id,
        at,
        row.offset,
        action,
        decision.strategy,
        decision.reason,
        decision.evidence.seqs[-TRAIL_EVENTS:],
        shadow,
        decision.is_kill,
    )
    row.rulings = (*row.rulings[1 - MAX_RULINGS :], ruling)
    if shadow:
        return
    slot.warnings += action == "warn"
    if decision.is_kill and not row.killed:  # a stop that is then escalated is one kill
        cell.kills += 1
        slot.kills += 1
        row.calls_since = 0
    row.standing = None if action == "continue" else ruling

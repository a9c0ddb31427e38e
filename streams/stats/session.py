"""What a worker keeps about one session for the fleet view."""

from typing import Literal

from msgspec import Struct

from ...client.active import in_force_after
from ...detectors.patterns import PatternTracker
from ...detectors.result import EventResult
from ...schemas.events import PROXY_LABEL, Event, Pardon, Resume, SessionEnd
from .summaries import (
    MAX_DECISIONS,
    MAX_EARLIER_RUNS,
    OFFSET_BYTES,
    RECENT_EVENTS,
    DecisionSummary,
    SessionSummary,
)

_OFFSETS_KEPT = (RECENT_EVENTS - 1) * OFFSET_BYTES


class SessionStats(Struct, array_like=True, gc=False):
    """A stored format, saved with the session's state."""

    version: Literal[1]
    summary: SessionSummary
    unused: int = 0  # keeps the positions of the fields after it
    patterns: PatternTracker | None = None
    minute: int = -1  # the last in which it was counted as live
    tools: list[str] = []  # those that it has called in that minute

    def add_event(self, event: Event, result: EventResult, offset: int, at: float) -> None:
        """Note an event that the session has accepted."""
        summary = self.summary
        if result.follows_a_run and summary.events:
            self._begin_run(event, at)
        summary.run_id = result.run_id
        if summary.agent is None:
            summary.agent = event.agent
        if summary.parent is None:
            summary.parent = event.parent_session_id
        if event.labels and PROXY_LABEL in event.labels:
            summary.is_proxied = True
        if not summary.events:
            summary.first_offset = offset
        summary.events += 1
        summary.last_at = at
        earlier = summary.recent_offsets[-_OFFSETS_KEPT:]
        summary.recent_offsets = earlier + offset.to_bytes(OFFSET_BYTES)
        if type(event) is SessionEnd:
            self.patterns = None
            if summary.outcome != "stopped":  # a confirmed kill stays so
                summary.outcome = event.outcome or summary.outcome or "ended"
        elif type(event) is Pardon or type(event) is Resume:
            summary.lifted_at = at

    def _begin_run(self, event: Event, at: float) -> None:
        summary = self.summary
        summary.earlier_runs = summary.runs[-MAX_EARLIER_RUNS:]
        summary.restarted_at, summary.began_at = summary.last_at, at
        summary.cost_before, summary.tokens_before = summary.cost_usd, summary.tokens
        summary.calls_before, summary.turns_before = summary.calls, summary.turns
        summary.errors_before = summary.errors
        summary.outcome = summary.in_force = None
        summary.events, summary.recent_offsets, summary.is_proxied = 0, b"", False
        summary.agent = event.agent or summary.agent
        summary.parent = event.parent_session_id or summary.parent

    def add_decision(self, decision: DecisionSummary) -> None:
        summary = self.summary
        summary.decisions = (*summary.decisions[1 - MAX_DECISIONS :], decision)
        if not decision.shadow:
            if decision.is_kill and not summary.killed:
                summary.calls_since_stop = 0
            in_force = in_force_after((summary.in_force,) if summary.in_force else (), decision)
            summary.in_force = in_force[-1] if in_force else None

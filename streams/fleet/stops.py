"""Every stop of the last 30 days, enforced or in shadow mode, and what came of it.

A worker reports a session as it was just after each decision, and again whenever it changes. A
stop's record begins with the first of those summaries, and follows its run through the later ones.
"""

import math
from bisect import bisect_left, insort
from collections.abc import Iterator
from typing import Literal

import msgspec
from msgspec import Struct, field

from ..stats.figures import Figures
from ..stats.summaries import DecisionSummary, ReviewSummary, SessionSummary
from .totals import HISTORY_SECONDS

MAX_BYTES = 64 * 2**20  # of all records, as they are stored
EVIDENCE_EVENTS = 12

Confirmation = Literal["waiting", "ignored", "confirmed", "ended", "lifted"]


def confirmation(outcome: str | None, is_blocked: bool, went_on: bool) -> Confirmation:
    """What became of a kill that stands."""
    if is_blocked or outcome == "stopped":
        return "confirmed"
    if outcome is not None:
        return "ended"
    return "ignored" if went_on else "waiting"


class StopRecord(Struct, array_like=True, gc=False):
    """A stop with its escalation. A stored format: add fields at the end only, with defaults."""

    decision: DecisionSummary
    session_id: str
    partition: int
    agent: str | None
    began_at: float  # of its run, like `last_at` and `outcome`
    last_at: float
    before: Figures  # what the run had done up to the stop
    after: Figures = field(default_factory=Figures)  # and since, while the stop stood
    is_measured: bool = True  # False if its first summary came late, so that those two are inexact
    first_offset: int = 0  # of its run
    end_offset: int | None = None  # the first of the next run, once that has begun
    offset: int = -1  # of the last summary that it has followed
    outcome: str | None = None
    is_blocked: bool = False  # by a proxy
    is_escalated: bool = False
    is_counting: bool = True  # whether `after` may still grow
    lifted_offset: int | None = None
    is_pardoned: bool = False  # a pardon or a resume lifted it, and not, say, a new prompt
    review: ReviewSummary | None = None
    # The offsets of the last events before it, with their positions in the run. `evidence.py`
    # reads those events from the log, and puts them in `evidence` instead.
    unread: dict[int, int] = {}
    evidence: bytes = b""

    @property
    def confirmation(self) -> Confirmation | None:
        """None in shadow mode."""
        if self.decision.shadow:
            return None
        if self.lifted_offset is not None:
            return "confirmed" if self.is_blocked and not self.is_pardoned else "lifted"
        return confirmation(self.outcome, self.is_blocked, self.went_on)

    @property
    def went_on(self) -> bool:
        return self.after != Figures()

    def stands_at(self, offset: int) -> bool:
        """Whether it held when the event at this offset came."""
        ends = [each for each in (self.lifted_offset, self.end_offset) if each is not None]
        return self.decision.offset < offset < min(ends, default=math.inf)

    def follow(self, session: SessionSummary) -> None:
        run, self.offset = session.run_of(self.decision), session.offset
        if run and run.began_at <= self.decision.at:
            self.outcome, self.last_at = run.outcome, run.last_at
            if self.is_counting:
                self.after = run.figures - self.before
            if run == session.run and self.lifted_offset is None:
                self.is_blocked = session.is_blocked
        elif run:  # the worker had forgotten it, and knows only how it ended
            self.outcome = self.outcome or run.outcome
        if run != session.run:
            later = (each.first_offset for each in session.runs)
            self.end_offset = next((n for n in later if n > self.decision.offset), session.offset)
            self.outcome = self.outcome or "ended"
        # What a run spends after an enforced stop counts for that stop alone.
        if self.lifted_offset is not None or (self.decision.shadow and session.killed):
            self.is_counting = False


class StopLog:
    def __init__(self) -> None:
        self.by_id: dict[str, StopRecord] = {}
        self.unread: dict[str, StopRecord] = {}  # those whose evidence is still to be read
        self.dropped_before = 0.0  # older stops have been dropped to stay within `MAX_BYTES`
        self._expired_before = 0.0
        self._in_order: list[StopRecord] = []  # the oldest first, like each of the next
        self._by_session: dict[str, list[StopRecord]] = {}

    def since(self, time: float) -> list[StopRecord]:
        """The newest first."""
        return self._in_order[bisect_left(self._in_order, (time,), key=_order) :][::-1]

    def of_session(self, session_id: str) -> list[StopRecord]:
        return self._by_session.get(session_id, [])

    def add(self, stop: StopRecord) -> None:
        self.by_id[stop.decision.id] = stop
        insort(self._in_order, stop, key=_order)
        insort(self._by_session.setdefault(stop.session_id, []), stop, key=_order)
        if stop.unread:
            self.unread[stop.decision.id] = stop

    def fold(self, session: SessionSummary) -> list[StopRecord]:
        """Take in a session's next summary, and return the records that may have changed."""
        for decision in session.decisions:
            self._apply(session, decision)
        followed = [s for s in self._of_last_run(session.session_id) if s.offset < session.offset]
        for stop in followed:
            stop.follow(session)
        return followed

    def add_evidence(self, stop: StopRecord, evidence: bytes) -> None:
        del self.unread[stop.decision.id]
        stop.unread, stop.evidence = {}, evidence

    def fold_review(self, review: ReviewSummary) -> StopRecord | None:
        """The record, unless it is unknown or has a later review."""
        if (stop := self.by_id.get(review.decision_id)) is None:
            return None
        if (last := stop.review) and (last.at, last.offset) >= (review.at, review.offset):
            return None
        stop.review = review
        return stop

    def expire(self, now: float) -> list[StopRecord]:
        """Forget the stops that are too old, or the oldest beyond `MAX_BYTES`, and return them."""
        self._expired_before, room = now - HISTORY_SECONDS, MAX_BYTES
        for stop in self.since(self._expired_before):
            if (room := room - len(msgspec.msgpack.encode(stop))) < 0:
                self.dropped_before = stop.decision.at + 0.0005  # the log's times are in ms
                break
        count = bisect_left(self._in_order, (self._first_kept,), key=_order)
        gone, self._in_order = self._in_order[:count], self._in_order[count:]
        for stop in gone:
            del self.by_id[stop.decision.id]
            self.unread.pop(stop.decision.id, None)
            del self._by_session[stop.session_id][0]
            if not self._by_session[stop.session_id]:
                del self._by_session[stop.session_id]
        return gone

    @property
    def _first_kept(self) -> float:
        return max(self._expired_before, self.dropped_before)

    def _of_last_run(self, session_id: str) -> Iterator[StopRecord]:
        for stop in reversed(self.of_session(session_id)):
            if stop.end_offset is not None:
                return
            yield stop

    def _apply(self, session: SessionSummary, decision: DecisionSummary) -> None:
        """A summary repeats its last few decisions, so this must be safe to do again."""
        if decision.id in self.by_id or not (decision.is_kill or decision.action == "continue"):
            return
        standing = self._standing(session, decision)
        if standing is None:
            if decision.is_kill and decision.at >= self._first_kept:
                self.add(_record(session, decision))
        elif decision.action == "continue":
            standing.lifted_offset = decision.offset
            standing.is_pardoned = session.lifted_at == decision.at
        elif decision.action == "escalate":
            standing.is_escalated = True

    def _standing(self, session: SessionSummary, decision: DecisionSummary) -> StopRecord | None:
        """The stop that held for the same run and mode when the decision was made."""
        for stop in reversed(self.of_session(session.session_id)):
            earlier = stop.decision
            if earlier.shadow == decision.shadow and earlier.offset < decision.offset:
                is_same_run = session.run_of(earlier) == session.run_of(decision)
                return stop if is_same_run and stop.stands_at(decision.offset) else None
        return None


def _record(session: SessionSummary, decision: DecisionSummary) -> StopRecord:
    run = session.run_of(decision)
    before = run.figures if run else Figures()
    if session.in_force and session.cause_of(session.in_force) == decision:
        before -= Figures(calls=session.calls_since_stop)  # 0, unless this summary is a later one
    positions = [each for each in session.positions.items() if each[0] <= decision.offset]
    return StopRecord(
        decision=decision,
        session_id=session.session_id,
        partition=session.partition,
        agent=session.agent,
        began_at=min(run.began_at, decision.at) if run else decision.at,
        last_at=decision.at,
        before=before,
        is_measured=session.offset == decision.offset and decision.run_id is not None,
        first_offset=run.first_offset if run else 0,
        unread=dict(positions[-EVIDENCE_EVENTS:]),
    )


def _order(stop: StopRecord) -> tuple[float, int]:
    return stop.decision.at, stop.decision.offset

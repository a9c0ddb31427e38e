"""Every stop of the last 30 days, enforced or in shadow mode, and what came of it.

A worker reports a session as it was just after each decision, and again whenever it changes. A
stop's record begins with the first of those summaries, and follows its run through the later ones.
"""

from bisect import bisect_left, insort
from collections.abc import Iterator
from typing import Literal

import msgspec
from msgspec import Struct, field

from ..stats.figures import Figures
from ..stats.summaries import DecisionSummary, ReviewSummary, RunSummary, SessionSummary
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
    offset: int = -1  # of the last summary that it has followed
    outcome: str | None = None
    is_blocked: bool = False  # by a proxy
    is_counting: bool = True  # whether `after` may still grow
    is_over: bool = False  # a later run has begun
    lifted_offset: int | None = None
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
            return "lifted"
        return confirmation(self.outcome, self.is_blocked, self.after.steps > 0)

    def follow(self, session: SessionSummary) -> None:
        run = session.run_of(self.decision)
        self.offset, self.is_over = session.offset, run != session.run
        if run and run.began_at <= self.decision.at:  # or else the worker has since forgotten it
            self.outcome, self.last_at = run.outcome, run.last_at
            if self.is_counting:
                self.after = run.figures - self.before
        if self.is_over:
            self.outcome = self.outcome or "ended"
        elif self.lifted_offset is None:
            self.is_blocked = session.is_blocked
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
        stop = self.by_id.get(review.decision_id)
        if stop is None or (
            stop.review and (stop.review.at, stop.review.offset) >= (review.at, review.offset)
        ):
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
            if stop.is_over:
                return
            yield stop

    def _apply(self, session: SessionSummary, decision: DecisionSummary) -> None:
        """A summary repeats its last few decisions, so this must be safe to do again."""
        if decision.id in self.by_id or not (decision.is_kill or decision.action == "continue"):
            return
        standing = self._standing(session, decision)
        if standing and decision.action == "continue":
            standing.lifted_offset = decision.offset
        elif decision.is_kill and not standing and decision.at >= self._first_kept:
            self.add(_record(session, decision))

    def _standing(self, session: SessionSummary, decision: DecisionSummary) -> StopRecord | None:
        """The stop that held for the same run and mode when the decision was made."""
        run = session.run_of(decision)
        for stop in reversed(self.of_session(session.session_id)):
            earlier, lifted = stop.decision, stop.lifted_offset
            if earlier.shadow == decision.shadow and earlier.offset < decision.offset:
                is_same_run = (
                    earlier.run_id == decision.run_id
                    if earlier.run_id
                    else session.run_of(earlier) == run
                )
                return (
                    stop if is_same_run and (lifted is None or lifted > decision.offset) else None
                )
        return None


def _record(session: SessionSummary, decision: DecisionSummary) -> StopRecord:
    run = session.run_of(decision) or _unknown_run(decision)
    before = run.figures
    if session.in_force and session.cause_of(session.in_force) == decision:
        before -= Figures(calls=session.calls_since_stop)  # 0, unless this summary is a later one
    positions = [each for each in session.positions.items() if each[0] <= decision.offset]
    who = session.session_id, session.partition, session.agent
    unread = dict(positions[-EVIDENCE_EVENTS:])
    return StopRecord(
        decision, *who, min(run.began_at, decision.at), run.last_at, before, unread=unread
    )


def _unknown_run(decision: DecisionSummary) -> RunSummary:
    return RunSummary(decision.run_id, 0.0, decision.at, 0.0, 0, decision.at, "ended", None)


def _order(stop: StopRecord) -> tuple[float, int]:
    return stop.decision.at, stop.decision.offset

"""What workers tell the fleet app about a session: its runs, its decisions and their reviews.

These are stored formats: add fields at the end only, with defaults.
"""

from functools import reduce
from typing import Self

from msgspec import Struct, field

from ...client.active import in_force_after
from ...schemas.decisions import Action, Decision
from ...schemas.events import Verdict
from .figures import Figures

RECENT_EVENTS = 64  # of a session, whose offsets are kept for its timeline
MAX_DECISIONS = 6  # of a session
MAX_EARLIER_RUNS = 8
OFFSET_BYTES = 6


class DecisionSummary(Struct, array_like=True, frozen=True, gc=False):
    """What the fleet keeps of a decision."""

    id: str
    at: float
    offset: int  # of the event that caused it
    action: Action
    strategy: str
    reason: str
    seqs: tuple[int, ...]
    shadow: bool
    is_kill: bool
    run_id: str | None = None
    until_pardoned: bool = False

    @classmethod
    def of(cls, decision: Decision, at: float, offset: int) -> Self:
        seqs = decision.evidence.seqs[-RECENT_EVENTS:]
        what = decision.action, decision.strategy, decision.reason
        reach = decision.is_kill, decision.run_id, decision.until_pardoned
        return cls(decision.id, at, offset, *what, seqs, decision.shadow, *reach)


class Kill(Struct, array_like=True, frozen=True, gc=False):
    """As much of a stop as a run's children need."""

    id: str
    at: float
    strategy: str


class RunSummary(Struct, array_like=True, frozen=True, gc=False):
    """One run of a session. All times are the log's."""

    run_id: str | None  # None if release 0.1.0 saw its last event
    previous_ended_at: float  # 0 for the first
    began_at: float
    cost_before: float  # what the session's earlier runs had spent
    tokens_before: int
    last_at: float
    outcome: str | None
    kill: Kill | None  # the stop that stands, or that stood when the next run began
    figures: Figures = field(default_factory=Figures)  # of this run alone
    first_offset: int = 0  # 0 also if release 0.1.0 saw its first event

    def has(self, decision: DecisionSummary) -> bool:
        if decision.run_id is None:
            return self.previous_ended_at < decision.at  # of release 0.1.0: ask the latest first
        return decision.run_id == self.run_id


class SessionSummary(Struct, array_like=True, gc=False):
    """What the fleet knows of one session."""

    session_id: str
    partition: int
    first_at: float
    last_at: float
    offset: int = -1
    events: int = 0  # accepted in this run
    agent: str | None = None
    parent: str | None = None
    calls: int = 0
    errors: int = 0
    cost_usd: float = 0.0
    tokens: int = 0
    hits: int = 0
    outcome: str | None = None  # None until it ends
    in_force: DecisionSummary | None = None  # the warning, stop or escalation of this run
    calls_since_stop: int = 0  # and model turns
    decisions: tuple[DecisionSummary, ...] = ()  # the last few, shadow ones included
    restarted_at: float = 0.0  # when the run before this one ended
    lifted_at: float = 0.0  # when it was last pardoned or resumed
    recent_offsets: bytes = b""  # the offsets of its last events
    run_id: str | None = None
    began_at: float = 0.0  # of this run, unless it is the first
    cost_before: float = 0.0  # the part of the totals that earlier runs spent
    tokens_before: int = 0
    earlier_runs: tuple[RunSummary, ...] = ()  # the last few
    turns: int = 0
    is_proxied: bool = False
    calls_before: int = 0
    turns_before: int = 0
    errors_before: int = 0
    first_offset: int = 0  # of this run

    @property
    def figures(self) -> Figures:
        """Of all its runs."""
        return Figures(self.cost_usd, self.tokens, self.calls, self.turns, self.errors)

    @property
    def run(self) -> RunSummary:
        """The latest run."""
        stop = self.in_force
        kill = Kill(stop.id, stop.at, stop.strategy) if stop and stop.is_kill else None
        began = self.restarted_at, max(self.began_at, self.restarted_at, self.first_at)
        before = self.cost_before, self.tokens_before
        own = self.figures - Figures(
            *before, self.calls_before, self.turns_before, self.errors_before
        )
        return RunSummary(
            self.run_id, *began, *before, self.last_at, self.outcome, kill, own, self.first_offset
        )

    @property
    def runs(self) -> tuple[RunSummary, ...]:
        return *self.earlier_runs, self.run

    def run_of(self, decision: DecisionSummary) -> RunSummary | None:
        """The run that a decision is about, if that is one of the last few."""
        return next((run for run in reversed(self.runs) if run.has(decision)), None)

    @property
    def until_pardoned(self) -> bool:
        return self.in_force is not None and self.in_force.until_pardoned

    @property
    def killed(self) -> bool:
        return self.in_force is not None and self.in_force.is_kill

    @property
    def is_blocked(self) -> bool:
        """Whether a proxy enforces its stop. An escalation shows that it does not."""
        stop = self.in_force
        return self.is_proxied and stop is not None and stop.is_kill and stop.action == "stop"

    def cause_of(self, decision: DecisionSummary) -> DecisionSummary:
        """For a warning, stop or escalation: the stop that it escalates, or else itself."""
        earlier = (d for d in self.decisions if not d.shadow and d.offset < decision.offset)
        return reduce(in_force_after, [*earlier, decision], tuple[DecisionSummary, ...]())[0]

    @property
    def positions(self) -> dict[int, int]:
        """The offsets of its last events, each with its position in the run."""
        starts = range(0, len(self.recent_offsets), OFFSET_BYTES)
        offsets = (int.from_bytes(self.recent_offsets[n : n + OFFSET_BYTES]) for n in starts)
        return {offset: n for n, offset in enumerate(offsets, self.events - len(starts))}


class ReviewSummary(Struct, array_like=True, frozen=True, gc=False):
    """What the fleet keeps of a `review` event."""

    decision_id: str
    verdict: Verdict
    reason: str | None
    at: float
    offset: int

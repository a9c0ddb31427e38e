"""How well a policy does on runs whose outcomes are known.

A run is stopped at its first kill. False stops are the share of successful runs stopped before
their last call. Saved is the share of failed runs' calls that came after the stop.
"""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field
from operator import add, sub

from msgspec import Struct
from msgspec.structs import astuple

from ..schemas.decisions import Action, Decision
from .outcomes import Label, succeeded


class Spend(Struct, array_like=True, gc=False):
    calls: int = 0
    tokens: int = 0
    cost_usd: float = 0.0
    turns: int = 0  # of a model

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(*map(add, astuple(self), astuple(other)))

    def __sub__(self, other: "Spend") -> "Spend":
        return Spend(*map(sub, astuple(self), astuple(other)))

    @property
    def steps(self) -> int:
        """Its calls or, if it has none, its model turns."""
        return self.calls or self.turns


class Stopped(Struct, array_like=True, gc=False):
    """A run's first kill, whether enforced or in shadow."""

    seq: int
    strategy: str
    spent: Spend  # up to and including the call or turn that caused it


class ComparedDecision(Struct, array_like=True, frozen=True, gc=False):
    """What matters of a decision when policies are compared."""

    seq: int
    action: Action
    strategy: str
    shadow: bool


class ReplayedRun(Struct, array_like=True, gc=False):
    """What one session did, and what a policy decided about it."""

    session_id: str
    spent: Spend
    agent: str | None = None
    outcome: str | None = None  # from its `session_end`
    stopped: Stopped | None = None
    decisions: list[ComparedDecision] = []

    def add(self, decision: Decision) -> None:
        seq, strategy = decision.seq, decision.strategy
        self.decisions.append(ComparedDecision(seq, decision.action, strategy, decision.shadow))
        if decision.is_kill and self.stopped is None:
            self.stopped = Stopped(seq, strategy, copy(self.spent))

    @property
    def after_stop(self) -> Spend:
        """What the stop would have saved."""
        return self.spent - self.stopped.spent if self.stopped else Spend()


@dataclass
class Score:
    """
    >>> score = Score()
    >>> score.add(success=False, calls=40, after_stop=10)
    >>> score.add(success=True, calls=20, after_stop=0)
    >>> score.false_stops, score.saved
    (0.0, 0.25)
    """

    successes: int = 0
    successes_stopped: int = 0
    failures: int = 0
    failure_calls: int = 0
    calls_saved: int = 0

    def add(self, success: bool, calls: int, after_stop: int) -> None:
        if success:
            self.successes += 1
            self.successes_stopped += after_stop > 0
        else:
            self.failures += 1
            self.failure_calls += calls
            self.calls_saved += after_stop

    @property
    def false_stops(self) -> float | None:
        return self.successes_stopped / self.successes if self.successes else None

    @property
    def saved(self) -> float | None:
        return self.calls_saved / self.failure_calls if self.failure_calls else None


@dataclass
class Scores:
    total: Score = field(default_factory=Score)
    sources: dict[str, Score] = field(default_factory=dict[str, Score])
    unknown: int = 0  # runs left out because their outcome is unknown


def outcome_of(run: ReplayedRun, labels: Mapping[str, Label]) -> str | None:
    """A label overrules the run's own `session_end`."""
    label = labels.get(run.session_id)
    return (label and label.outcome) or run.outcome


def score(runs: Iterable[ReplayedRun], labels: Mapping[str, Label]) -> Scores:
    """Runs whose label names no source are grouped by agent."""
    scores = Scores()
    for run in runs:
        success = succeeded(outcome_of(run, labels))
        if success is None:
            scores.unknown += 1
            continue
        label = labels.get(run.session_id)
        source = (label and label.source) or run.agent or "unnamed"
        for each in (scores.total, scores.sources.setdefault(source, Score())):
            each.add(success, run.spent.calls, run.after_stop.calls)
    return scores

"""How well a policy does on runs whose outcomes are known.

A run is stopped at its first kill. False stops are the share of successful runs stopped before
their last call, or anywhere if they were cut short, since they had more to do. Saved is the share
of failed runs' calls that came after the stop.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass, field
from operator import add, sub

from msgspec import Struct
from msgspec.structs import astuple

from ..schemas.decisions import Action, Decision
from .labelling import LabelledRun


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
    """What one session or run did, and what a policy decided about it."""

    session_id: str
    spent: Spend
    agent: str | None = None
    stopped: Stopped | None = None
    decisions: list[ComparedDecision] = []

    def add(self, decision: Decision) -> None:
        seq, strategy = decision.seq, decision.strategy
        self.decisions.append(ComparedDecision(seq, decision.action, strategy, decision.shadow))
        if decision.is_kill and self.stopped is None:
            self.stopped = Stopped(seq, strategy, copy(self.spent))

    @property
    def warned(self) -> bool:
        return any(decision.action == "warn" for decision in self.decisions)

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
    successes_unproven: int = 0  # not stopped, but cut short: they might have been stopped later
    successes_warned: int = field(default=0, compare=False)  # only a full replay counts them

    def add(
        self,
        success: bool,
        calls: int,
        after_stop: int,
        *,
        cut_short: bool = False,
        stopped: bool = False,
    ) -> None:
        if success:
            self.successes += 1
            self.successes_stopped += stopped if cut_short else after_stop > 0
            self.successes_unproven += cut_short and not stopped
        else:
            self.failures += 1
            self.failure_calls += calls
            self.calls_saved += after_stop

    def add_replayed(self, run: ReplayedRun, success: bool, cut_short: bool) -> None:
        calls, stopped = run.spent.calls, run.stopped is not None
        self.add(success, calls, run.after_stop.calls, cut_short=cut_short, stopped=stopped)
        self.successes_warned += success and run.warned

    @property
    def warned(self) -> float | None:
        return self.successes_warned / self.successes if self.successes else None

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
    cut_short: Counter[bool] = field(default_factory=Counter[bool])  # by whether they were good


def score(runs: Iterable[LabelledRun], replayed: Callable[[str], ReplayedRun | None]) -> Scores:
    """`replayed` finds a run by its key. Runs whose label names no source are grouped by agent."""
    scores = Scores()
    for each in runs:
        if each.success is not None and (run := replayed(each.run.key)):
            source = (each.label and each.label.source) or run.agent or "unnamed"
            scores.cut_short[each.success] += each.cut_short
            for part in (scores.total, scores.sources.setdefault(source, Score())):
                part.add_replayed(run, each.success, each.cut_short)
    return scores

"""Runs the core over each past run, to find the call at which each ladder would stop it.

A step bound only cuts a run short, so its effect is read from one record of the run's iterations,
and any number of bounds can be scored without judging again.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ...detectors import Session
from ...detectors.processor import SessionProcessor
from ...schemas.errors import InvalidPolicy
from ...schemas.events import Event
from ...schemas.policy import Policy
from ..scoring import Score
from .archive import PastRun
from .settings import Setting, laid_over

LadderSeries = Mapping[Setting, Policy]  # from the most eager ladder to the most patient


@dataclass(frozen=True, slots=True)
class Trial:
    run: PastRun
    calls: int
    reaches: Sequence[int]  # calls made by the time the run had used 1, 2, … iterations
    stops: Mapping[Setting, int]  # calls made when a ladder stopped it, for those that did

    @property
    def steps(self) -> int:
        """The least step bound that lets it make its last call or, if it was cut short, go on."""
        if self.run.cut_short:
            return len(self.reaches) + 1
        return sum(calls < self.calls for calls in self.reaches) + 1

    def calls_after_stop(self, ladder: Setting, bound: int) -> int:
        cut = self.reaches[bound - 1] if bound <= len(self.reaches) else self.calls
        return self.calls - min(cut, self.stops.get(ladder, cut))


def score_of(trials: Iterable[Trial], setting: Setting) -> Score:
    score, ladder = Score(), Setting(*setting[:-1])
    for trial in trials:
        after_stop = trial.calls_after_stop(ladder, setting.max_iterations)
        stopped = ladder in trial.stops or setting.max_iterations <= len(trial.reaches)
        run = trial.run
        score.add(
            bool(run.success), trial.calls, after_stop, cut_short=run.cut_short, stopped=stopped
        )
    return score


def ladder_series_for(base: Policy, agent: str | None) -> list[LadderSeries]:
    """A policy for each ladder to try, except those that clash with the base's overrides."""
    all_series: list[LadderSeries] = []
    for ladders in Setting.of(base, agent).ladders():
        series: dict[Setting, Policy] = {}
        for ladder in ladders:
            try:
                series[ladder] = laid_over(base, {agent: ladder})
            except InvalidPolicy:
                continue
        all_series += [series] if series else []
    return all_series


def trial_of(run: PastRun, all_series: Sequence[LadderSeries]) -> Trial:
    events = list(run.events())
    most_eager = next(iter(all_series[0].values()))
    calls, reaches, ever_stopped = 0, list[int](), False
    for calls, session, killed in _follow(most_eager, events):
        ever_stopped |= killed
        if not (session.declared and session.declared.max_iterations):  # its own bound would win
            reaches += [calls] * (session.usage.iterations - len(reaches))
    stops: dict[Setting, int] = {}
    for series in all_series if ever_stopped else ():
        for ladder, policy in series.items():
            kills = (made for made, _, killed in _follow(policy, events) if killed)
            if (stop := next(kills, None)) is None:
                break
            stops[ladder] = stop
    return Trial(run, calls, reaches, stops)


def _follow(policy: Policy, events: Iterable[Event]) -> Iterator[tuple[int, Session, bool]]:
    """After each event: the calls so far, the session, and whether the event brought a kill."""
    processor, calls = SessionProcessor(policy), 0
    for result in map(processor.process, events):
        calls += result.call is not None
        if result.session:
            yield calls, result.session, any(decision.is_kill for decision in result.decisions)

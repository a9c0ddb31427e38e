"""Shares out an allowance of false stops among groups of agents, for the most calls saved."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from .calibration import bound_at
from .settings import NO_BOUND, Setting
from .trials import Trial, score_of

FEWEST_TO_TIGHTEN = 15  # successful runs; with fewer, a group's setting is only ever loosened
HEADROOM = 1.5  # a step bound this far above the longest success is taken to cost nothing
MOST_BOUNDS = 40  # to try for one group
NEARLY_ALL = 0.92  # of the best saving; the remainder is not worth more false stops


class Option(NamedTuple):
    """Settings by group, with what they do to the runs that they are chosen on."""

    stopped: int  # successes
    risk: int  # `stopped`, plus a margin for each setting that was fitted to these runs
    saved: int
    settings: Mapping[str | None, Setting]


def options_for(
    group: str | None,
    trials: Sequence[Trial],
    ladders: Iterable[Setting],
    base: Setting,
    ceiling: float,
) -> list[Option]:
    """One group's best options that risk at most `ceiling` of its successes, or else the safest.

    A good run that was cut short does not show how long it would have been. So it can raise a step
    bound but is no evidence for a lower one, and any bound that leaves it no HEADROOM is a risk.
    """
    good = [trial for trial in trials if trial.run.success]
    finished = [trial for trial in good if not trial.run.cut_short]
    steps = [trial.steps for trial in finished]
    at_least = [trial.steps for trial in good if trial.run.cut_short]
    can_tighten = len(steps) >= FEWEST_TO_TIGHTEN
    per_task = len(steps) / (len({trial.run.task for trial in finished}) or 1)
    roomy = math.ceil(max([*steps, *at_least], default=0) * HEADROOM)
    if can_tighten:
        free = [roomy, base.max_iterations]
    else:
        free = sorted({base.max_iterations, max(roomy, base.max_iterations)})
    bounds = [*free, *_tight_bounds(steps, ceiling)] if can_tighten else free
    cramped = {bound: sum(n <= bound < n * HEADROOM for n in at_least) for bound in bounds}
    options: list[Option] = []
    for ladder in sorted(ladders, key=lambda each: _distance(each, base)):
        if ladder.is_stricter_than(base) and not can_tighten:
            continue
        for bound in bounds:
            setting = ladder._replace(max_iterations=bound)
            score = score_of(trials, setting)
            fitted = ladder.is_stricter_than(base) or bound not in free
            risk = score.successes_stopped + fitted * _margin(score.successes_stopped, per_task)
            risk += cramped[bound]
            options.append(
                Option(score.successes_stopped, risk, score.calls_saved, {group: setting})
            )
    best = _frontier(options)
    return [option for option in best if option.risk <= ceiling * (len(steps) + 1)] or best[:1]


def combined(groups: Iterable[Sequence[Option]]) -> list[Option]:
    """For each amount of risk, the options that together save most (a knapsack, solved exactly)."""
    best = [Option(0, 0, 0, {})]
    for options in groups:
        best = _frontier(
            Option(
                a.stopped + b.stopped,
                a.risk + b.risk,
                a.saved + b.saved,
                {**a.settings, **b.settings},
            )
            for a in best
            for b in options
        )
    return best


def chosen_from(frontier: Sequence[Option], allowance: float) -> Option:
    """Of the options within the allowance that save nearly the most, the one that stops fewest."""
    within = [option for option in frontier if option.risk <= allowance] or frontier[:1]
    near = (option for option in within if option.saved >= NEARLY_ALL * within[-1].saved)
    return min(near, key=lambda option: (option.stopped, -option.saved))


def _margin(stopped: int, per_task: float) -> int:
    """How many more successes a fitted setting should be expected to stop among new runs.

    One task's worth, since a bound at the k-th longest of n runs stops k - 1 of them but k in
    n + 1 of the next. And one standard error, since the search favours settings that were lucky.
    """
    return round(per_task + math.sqrt(per_task * stopped))


def _tight_bounds(steps: Sequence[int], ceiling: float) -> list[int]:
    most = min(int(len(steps) * ceiling), len(steps) - 1)
    ranks = range(len(steps), len(steps) - most - 1, -(most // MOST_BOUNDS + 1))
    bounds = {int(bound_at(steps, rank)) for rank in ranks}
    return sorted((bound for bound in bounds if bound < NO_BOUND), reverse=True)


def _distance(ladder: Setting, base: Setting) -> int:
    return abs(ladder.stop - base.stop) + abs(ladder.forgive - base.forgive)


def _frontier(options: Iterable[Option]) -> list[Option]:
    """By rising risk, the options that save more than every safer one. Ties keep the first."""
    best: list[Option] = []
    for option in sorted(options, key=lambda each: (each.risk, -each.saved)):
        if not best or option.saved > best[-1].saved:
            best.append(option)
    return best

"""Chooses a policy on one part of the runs, and measures it on the other."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import cache

from xxhash import xxh3_64_intdigest

from ...schemas.errors import LoopwardenError
from ...schemas.policy import Policy
from ..labelling import HOW_TO_LABEL
from ..replay import Replay
from ..scoring import Score
from . import calibration, search
from .archive import PastRun
from .settings import Setting, laid_over
from .trials import Trial, ladder_series_for, score_of, trial_of

HELD_OUT = 0.3  # of each group's successful runs, and about as much of its failed ones
CEILING = 3.0  # no group is given more false stops than this many times the budget
AIM = 2 / 3  # aim for at least this share of the budget; the rest is a margin for chance


@dataclass(frozen=True)
class Group:
    """An agent with a setting of its own or, with no name, all the others."""

    name: str | None
    agents: Sequence[str]
    setting: Setting
    chosen_on: Score
    held_out: Score
    before: Score  # the base policy on the held-out runs


@dataclass(frozen=True)
class Point:
    """One policy on the trade-off curve."""

    chosen_on: Score
    held_out: Score


@dataclass(frozen=True)
class Tuning:
    policy: Policy
    budget: float
    groups: Sequence[Group]
    curve: Sequence[Point]
    unlabelled: int
    cut_short: Counter[bool]  # runs, by whether they were good

    @property
    def before(self) -> Score:
        return total(group.before for group in self.groups)

    @property
    def chosen_on(self) -> Score:
        return total(group.chosen_on for group in self.groups)

    @property
    def held_out(self) -> Score:
        return total(group.held_out for group in self.groups)

    @property
    def evidence(self) -> int:
        """The held-out successes of which it is known whether the policy stops them."""
        return self.held_out.successes - self.held_out.successes_unproven

    @property
    def upper_bound(self) -> float:
        """The confidence bound on the rate of false stops, from the held-out runs alone."""
        return calibration.upper_bound(self.held_out.successes_stopped, self.evidence)

    @property
    def is_confirmed(self) -> bool:
        return self.upper_bound <= self.budget


def tune(
    runs: Sequence[PastRun],
    base: Policy,
    budget: float,
    on_run: Callable[[], None] = lambda: None,
) -> Tuning:
    """The policy that saves most while its false stops stay within `budget`."""
    known = [run for run in runs if run.success is not None]
    _check_outcomes(known)
    members = _grouped(known)
    held = _held_out(members.values())
    options: list[list[search.Option]] = []
    parts: dict[str | None, tuple[list[Trial], list[Trial]]] = {}
    for name, group in members.items():
        all_series = ladder_series_for(base, name)
        seen, unseen = parts.setdefault(name, ([], []))
        for run in group:
            (unseen if run.task in held else seen).append(trial_of(run, all_series))
            on_run()
        ladders = [ladder for series in all_series for ladder in series]
        own = Setting.of(base, name)
        options.append(search.options_for(name, seen, ladders, own, min(CEILING * budget, 1)))

    frontier = search.combined(options)
    finished = (run for run in known if run.success and not run.cut_short)
    allowance = _allowance([run.task in held for run in finished], budget)
    chosen = search.chosen_from(frontier, allowance)
    policy = laid_over(base, chosen.settings)
    groups = [
        Group(
            name,
            sorted({run.agent or "(unnamed)" for run in members[name]}),
            chosen.settings[name],
            chosen_on=replayed(policy, (trial.run for trial in seen)),
            held_out=replayed(policy, (trial.run for trial in unseen)),
            before=replayed(base, (trial.run for trial in unseen)),
        )
        for name, (seen, unseen) in parts.items()
    ]
    cut_short = Counter(bool(run.success) for run in known if run.cut_short)
    return Tuning(
        policy, budget, groups, _curve(frontier, parts), len(runs) - len(known), cut_short
    )


def replayed(policy: Policy, runs: Iterable[PastRun]) -> Score:
    """The policy's score by an ordinary replay, independent of the search's shortcuts."""
    score = Score()
    for run in runs:
        replay = Replay(policy)
        for event in run.events():
            replay.judge(event)
        if judged := replay.run(run.session_id):
            score.add_replayed(judged, bool(run.success), run.cut_short)
    return score


def total(scores: Iterable[Score]) -> Score:
    return Score(*map(sum, zip(*map(astuple, scores), strict=True)))


def _check_outcomes(known: Sequence[PastRun]) -> None:
    if not known:
        raise LoopwardenError(f"no run has a label: {HOW_TO_LABEL}")
    if not any(run.success for run in known):
        raise LoopwardenError(
            f"none of the {len(known):,} labelled runs succeeded, so false stops cannot be "
            "measured: end good runs with a `session_end` of success, or give --labels"
        )


def _grouped(runs: Sequence[PastRun]) -> dict[str | None, list[PastRun]]:
    own = calibration.own_agents(Counter(run.agent for run in runs if run.success))
    groups: dict[str | None, list[PastRun]] = {name: [] for name in (None, *own)}
    for run in runs:
        groups.get(run.agent, groups[None]).append(run)
    return {name: group for name, group in groups.items() if group}


def _held_out(groups: Iterable[Sequence[PastRun]]) -> set[str]:
    """The tasks to report on. All runs of a task go to one side, so that none leaks."""
    sides: dict[str, bool] = {}
    for group in sorted(groups, key=len):
        successes = Counter(run.task for run in group if run.success)
        room = HELD_OUT * successes.total() - sum(n for t, n in successes.items() if sides.get(t))
        for task in sorted({run.task for run in group} - sides.keys(), key=_stable_random):
            count = successes[task]
            sides[task] = count <= room if count else _stable_random(task) < HELD_OUT
            room -= count * sides[task]
    return {task for task, is_held in sides.items() if is_held}


def _stable_random(task: str) -> float:
    """As good as random, and the same every time."""
    return xxh3_64_intdigest(task.encode()) / 2**64


def _allowance(successes_held: Sequence[bool], budget: float) -> float:
    """How many false stops the search may risk. 0 if too few runs are held out to confirm any.

    It nears the budget as the runs grow in number. Only the count of held-out runs is used, so
    nothing about them leaks into the search.
    """
    unseen = sum(successes_held)
    confirmable = calibration.most_hits(unseen, budget)
    if confirmable is None:
        return 0
    return max(confirmable / unseen, AIM * budget) * (len(successes_held) - unseen)


def _curve(
    frontier: Sequence[search.Option],
    parts: Mapping[str | None, tuple[list[Trial], list[Trial]]],
) -> list[Point]:
    @cache
    def score(name: str | None, setting: Setting, side: int) -> Score:
        return score_of(parts[name][side], setting)

    return [
        Point(*(total(score(*pair, side) for pair in option.settings.items()) for side in (0, 1)))
        for option in frontier
    ]

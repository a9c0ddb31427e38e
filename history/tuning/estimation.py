"""Bounds that a chosen share of good runs would fit in."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from decimal import Context, Decimal
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple, replace

from ...client.runner.folder import StateFolder
from ...detectors.processor import SessionProcessor
from ...detectors.state.meter import Usage
from ...schemas.bounds import Bounds
from ...schemas.errors import LoopwardenError
from ...schemas.policy import Policy
from ..labelling import HOW_TO_LABEL
from . import calibration
from .archive import PastRun

# Time is not counted while a session is stopped, so this policy enforces nothing.
_METER_ONLY = Policy({"defaults": {"exempt": True, "shadow": True}})


class GoodRun(NamedTuple):
    agent: str | None
    used: tuple[float, ...]  # in the order of Bounds; 0 where nothing was reported
    cut_short: bool = False  # by a stop, so it needed at least that much


class Estimate(Struct, frozen=True):
    agent: str | None  # None for all runs together
    runs: int
    bounds: Bounds
    fit: float  # the share of these runs that fit in all the bounds at once
    enough_runs: bool  # to expect the chosen share of new runs to fit


def good_run(run: PastRun) -> GoodRun | None:
    """What a successful run used, as the core meters it."""
    if not run.success:
        return None
    usage = Usage()
    for result in map(SessionProcessor(_METER_ONLY).process, run.events()):
        if result.session and not result.session.ended:
            usage = result.session.usage
    usage.iterations += run.cut_short  # it was going to make another
    return GoodRun(run.agent, astuple(usage)[:4], run.cut_short)


def good_loop(folder: StateFolder) -> GoodRun | None:
    """What a loop of the runner used, if it met its contract."""
    state = folder.state()
    if state.status != "contract_met":
        return None
    spent = [(each.cost_usd or 0, each.tokens or 0) for each in folder.checkpoints()]
    cost, tokens = sum(cost for cost, _ in spent), sum(tokens for _, tokens in spent)
    return GoodRun(state.plan.agent, (len(spent), state.seconds, cost, tokens))


def estimates(runs: Sequence[GoodRun], share: float) -> list[Estimate]:
    """For all the runs together, then for each agent that has enough of them."""
    if not runs:
        raise LoopwardenError(
            f"found no successful run: {HOW_TO_LABEL}; "
            "or give the state folders of loops that met their contract"
        )
    agents = Counter(run.agent for run in runs if not run.cut_short)
    if not agents:
        raise LoopwardenError(
            "every good run was cut short by a stop, so none shows what a whole run needs: "
            "end good runs with a `session_end` of success, or give --labels"
        )
    own = calibration.own_agents(agents) if len(agents) > 1 else []
    groups = {None: runs} | {name: [run for run in runs if run.agent == name] for name in own}
    return [_with_lower_bounds(name, group, share) for name, group in groups.items()]


def _with_lower_bounds(agent: str | None, runs: Sequence[GoodRun], share: float) -> Estimate:
    """A run that was cut short counts only if it outgrew the bounds, and only to raise them."""
    finished = [run.used for run in runs if not run.cut_short]
    first = _estimate(agent, finished, share)
    limits = astuple(first.bounds)
    counted = finished + [run.used for run in runs if run.cut_short and not _fits(run.used, limits)]
    if len(counted) == len(finished):
        return first
    raised = astuple(_estimate(agent, counted, share).bounds)
    limits = [max(old or 0, new or 0) or None for old, new in zip(limits, raised, strict=True)]
    fit = sum(_fits(used, limits) for used in counted) / len(counted)
    return replace(first, runs=len(counted), bounds=Bounds(*limits), fit=fit)


def _fits(used: Sequence[float], limits: Sequence[float | None]) -> bool:
    return all(amount <= (limit or 0) for amount, limit in zip(used, limits, strict=True))


def _estimate(agent: str | None, runs: Sequence[tuple[float, ...]], share: float) -> Estimate:
    """A run must fit in every bound, so all are raised together until enough runs do."""
    columns = [sorted(run[kind] for run in runs if run[kind]) for kind in range(len(runs[0]))]
    wanted = calibration.rank_covering(len(runs), share)

    def limits_at(rank: int) -> list[float | None]:
        ranks = (math.ceil(rank * len(column) / len(runs)) for column in columns)
        return [
            calibration.bound_at(c, r) if c else None for c, r in zip(columns, ranks, strict=True)
        ]

    def fitting(limits: Sequence[float | None]) -> int:
        return sum(_fits(run, limits) for run in runs)

    rank = bisect_left(range(len(runs)), wanted, lo=1, key=lambda rank: fitting(limits_at(rank)))
    iterations, seconds, cost, tokens = limits_at(rank)
    bounds = Bounds(
        int(iterations) if iterations else None,
        _rounded_up(seconds) if seconds else None,
        _rounded_up(cost) if cost else None,
        math.ceil(_rounded_up(tokens)) if tokens else None,
    )
    fit = fitting(astuple(bounds)) / len(runs)
    return Estimate(agent, len(runs), bounds, fit, enough_runs=wanted <= len(runs))


def _rounded_up(amount: float) -> float:
    """The next larger number of three significant digits: a bound stops a run that equals it.

    >>> _rounded_up(0.5), _rounded_up(1234)
    (0.501, 1240.0)
    """
    return float(Context(prec=3).next_plus(Decimal(f"{amount:.12g}")))

"""What a sample of runs allows us to say about the next ones. `tune` and `estimate` share this."""

import math
from collections.abc import Mapping, Sequence

CONFIDENCE = 0.95
OWN_SETTING = 30  # successful runs that earn an agent a setting of its own


def upper_bound(hits: int, runs: int) -> float:
    """The exact one-sided bound on a rate (Clopper and Pearson), at CONFIDENCE.

    >>> round(upper_bound(0, 59), 4), round(upper_bound(10, 100), 4)
    (0.0495, 0.1637)
    """
    if hits >= runs:
        return 1.0
    low, high = hits / runs, 1.0
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if _is_plausible(hits, runs, middle) else (low, middle)
    return high


def most_hits(runs: int, rate: float) -> int | None:
    """The most hits among `runs` whose upper bound is within `rate`; None if even 0 is too many.

    >>> most_hits(58, 0.05), most_hits(59, 0.05), most_hits(1000, 0.05)
    (None, 0, 38)
    """
    if rate <= 0:
        return None
    likelihood = 0.0
    for hits in range(runs + 1):
        likelihood += _chance(hits, runs, rate)
        if likelihood > 1 - CONFIDENCE:
            return hits - 1 if hits else None
    return runs


def runs_needed(rate: float) -> int:
    """How many runs, none of them a hit, it takes to show that a rate is within `rate`."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log(1 - rate))


def rank_covering(runs: int, share: float) -> int:
    """The rank, from 1, of the value that a new run stays within with probability `share`.

    A new run is as likely to fall in any of the `runs + 1` gaps between the known ones (split
    conformal prediction). So the rank exceeds `runs` where there are too few to tell.

    >>> rank_covering(99, 0.95), rank_covering(10, 0.95)
    (95, 11)
    """
    return math.ceil((runs + 1) * share - 1e-9)


def bound_at(values: Sequence[float], rank: int) -> float:
    """The value of that rank, or the largest."""
    return sorted(values)[min(rank, len(values)) - 1]


def own_agents(successes: Mapping[str | None, int]) -> list[str]:
    """The agents with enough successful runs to be calibrated alone."""
    return sorted(name for name, count in successes.items() if name and count >= OWN_SETTING)


def _is_plausible(hits: int, runs: int, rate: float) -> bool:
    return sum(_chance(each, runs, rate) for each in range(hits + 1)) > 1 - CONFIDENCE


def _chance(hits: int, runs: int, rate: float) -> float:
    ways = math.lgamma(runs + 1) - math.lgamma(hits + 1) - math.lgamma(runs - hits + 1)
    return math.exp(ways + hits * math.log(rate) + (runs - hits) * math.log1p(-rate))

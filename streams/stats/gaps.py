"""Spend that a bound or a budget cannot see: noticed by workers, and shown to an operator."""

import logging
from collections.abc import Iterable

from cachetools import LRUCache
from msgspec import Struct

from ...schemas.text import printable
from .reports import Gap

log = logging.getLogger(__name__)

KEEP_SECONDS = 24 * 3600.0  # so that what a nightly job lacks is still shown the next day
_MAX_GAPS = 100  # of one partition
_MAX_LOGGED = 1000
_SEND_COST = "Send `cost_usd`, or model turns with `model` and their tokens"


class Gaps:
    """When each gap was last seen. Beyond a hundred, the one seen longest ago is forgotten."""

    def __init__(self, seen: Iterable[tuple[Gap, float]] = ()) -> None:
        self._seen = dict(seen)

    def add(self, gap: Gap, at: float) -> None:
        self._seen[gap] = max(self._seen.pop(gap, 0.0), at)
        if len(self._seen) > _MAX_GAPS:
            del self._seen[next(iter(self._seen))]

    def since(self, now: float) -> list[tuple[Gap, float]]:
        """Those of the day before `now`."""
        return [(gap, at) for gap, at in self._seen.items() if at > now - KEEP_SECONDS]


class GapLog:
    """Logs each gap once, in whichever partition or session it is seen."""

    def __init__(self) -> None:
        self._logged = LRUCache[Gap, bool](_MAX_LOGGED)

    def add(self, gaps: Iterable[Gap]) -> None:
        for gap in gaps:
            if not self._logged.get(gap):
                self._logged[gap] = True
                problem, advice = _in_words(gap)
                log.warning("Spend goes unseen", extra={"cause": problem, "advice": advice})


class ShownGap(Struct, frozen=True):
    kind: str
    source: str
    limit: str | None
    problem: str
    advice: str
    last_at: float


def shown(seen: Iterable[tuple[Gap, float]]) -> list[ShownGap]:
    """Each once, in an order that does not change as they are seen again."""
    latest = dict(sorted(seen, key=lambda each: each[1]))
    gaps = (ShownGap(g.kind, g.source, g.limit or None, *_in_words(g), latest[g]) for g in latest)
    return sorted(gaps, key=lambda gap: gap.problem)


def _in_words(gap: Gap) -> tuple[str, str]:
    """The problem, and what to do about it."""
    source, limit = printable(gap.source), gap.limit
    match gap.kind:
        case "no_price":
            return (
                f"Model {source} has no price, so its turns count as free",
                "Price it in the file that LOOPWARDEN_PRICES names, where the agent or the gateway "
                "runs, or send `cost_usd`. A light client has no prices without its extra `prices`",
            )
        case "no_label":
            return (
                f"Agent {source} spends without the label that the {limit} budget goes by",
                "Send the label in each session, sub-agents too, or narrow the budget with `agent`",
            )
        case "unfed_budget":
            return f"Agent {source} sends no cost, so the {limit} budget cannot stop it", _SEND_COST
        case "unfed_bound" if limit == "max_tokens":
            problem = f"Agent {source} sends no tokens, so {limit} cannot stop it"
            return problem, "Send `tokens`, or model turns with their tokens"
        case "unfed_bound":
            return f"Agent {source} sends no cost, so {limit} cannot stop it", _SEND_COST

"""Stops: the latest kills, the review queue, and decisions in shadow mode."""

from typing import get_args

from msgspec import Struct

from ...stats.figures import Figures
from ...stats.summaries import DecisionSummary
from ..model import Fleet
from ..stops import Confirmation, StopRecord
from ..timeline import Json, decision_fields
from .pages import Order, page

KILLS_SECONDS = 24 * 3600
ORDERS: dict[str, Order[StopRecord]] = {
    "at": lambda _: 0,  # they come with the newest first, which also settles ties
    "unconfirmed": lambda stop: stop.confirmation not in ("waiting", "ignored"),
    "cost_usd": lambda stop: -stop.before.cost_usd - stop.after.cost_usd,
}
CHOICES = {
    "review": ("none", "right", "wrong"),
    "mode": ("enforced", "shadow"),
    "kill": get_args(Confirmation),
}


class Filter(Struct, frozen=True):
    """Each of the first three is `any`, or one of its `CHOICES`."""

    review: str = "any"
    mode: str = "any"
    kill: str = "any"
    strategy: str = ""
    q: str = ""  # part of a session's id or of its agent

    def admits(self, stop: StopRecord) -> bool:
        return (
            self.review in ("any", stop.review.verdict if stop.review else "none")
            and self.mode in ("any", "shadow" if stop.decision.shadow else "enforced")
            and (self.kill == "any" or self.kill == stop.confirmation)
            and self.strategy in ("", stop.decision.strategy)
            and (not self.q or matches(self.q, stop.session_id, stop.agent))
        )


def matches(text: str, session_id: str, agent: str | None) -> bool:
    wanted = text.casefold()
    return wanted in session_id.casefold() or wanted in (agent or "").casefold()


def queue(fleet: Fleet, since: float, wanted: Filter, sort: str = "at", offset: int = 0) -> Json:
    stops = fleet.stops.since(since)
    found = [*filter(wanted.admits, stops)]
    return page(found, ORDERS[sort], lambda stop: shown(fleet, stop), offset) | {
        "strategies": sorted({stop.decision.strategy for stop in stops}),
        "dropped_before": fleet.stops.dropped_before
        if fleet.stops.dropped_before > since
        else None,
    }


def kills(fleet: Fleet, now: float, sort: str = "unconfirmed", offset: int = 0) -> Json:
    stops = [stop for stop in fleet.stops.since(now - KILLS_SECONDS) if not stop.decision.shadow]
    return page(stops, ORDERS[sort], lambda stop: shown(fleet, stop), offset)


def shadow_decisions(fleet: Fleet, offset: int = 0) -> Json:
    def listed(each: tuple[str, DecisionSummary]) -> Json:
        name, decision = each
        known = fleet.sessions.by_id.get(name) or next(reversed(fleet.stops.of_session(name)), None)
        return {"session_id": name, "agent": known and known.agent, **decision_fields(decision)}

    return page(fleet.sessions.shadow_decisions(), lambda _: 0, listed, offset)


def shown(fleet: Fleet, stop: StopRecord) -> Json:
    review = stop.review
    return {
        "session_id": stop.session_id,
        "agent": stop.agent,
        **decision_fields(stop.decision),
        "kill": stop.confirmation,
        "outcome": stop.outcome,
        "outage": fleet.incidents.outage_stops.get(stop.decision.id),
        "before": run_figures(stop.before),
        "after": run_figures(stop.after),
        "review": review and {"verdict": review.verdict, "reason": review.reason, "at": review.at},
    }


def run_figures(figures: Figures) -> Json:
    names = "calls", "turns", "errors", "cost_usd", "tokens"
    return {name: getattr(figures, name) for name in names}

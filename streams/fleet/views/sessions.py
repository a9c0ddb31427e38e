"""Sessions: those that are stuck, a search, and one with its runs."""

from ....detectors.rules import shared_budget
from ....schemas.decisions import RANK
from ...stats.summaries import RunSummary, SessionSummary
from ..model import Fleet
from ..sessions import LIVE_SECONDS
from ..stops import StopRecord, confirmation
from ..timeline import Json
from . import stops
from .pages import Order, page

ORDERS: dict[str, Order[SessionSummary]] = {
    "last_at": lambda s: (-s.last_at, s.session_id),
    "first_at": lambda s: (-max(s.first_at, s.began_at), s.session_id),
    "cost_usd": lambda s: (s.cost_before - s.cost_usd, s.session_id),
    "calls": lambda s: (s.calls_before - s.calls, s.session_id),
    "session_id": lambda s: s.session_id,
    "since": lambda s: (s.in_force.at if s.in_force else s.last_at, s.session_id),
    "worst": lambda s: (
        -RANK[s.in_force.action] if s.in_force else 0,
        -s.hits,
        -s.cost_usd,
        -s.calls,
    ),
}


def stuck(fleet: Fleet, now: float, sort: str = "worst", offset: int = 0) -> Json:
    found = [session for session in fleet.sessions.flagged.values() if _is_stuck(session, now)]
    return page(found, ORDERS[sort], summary, offset)


def search(fleet: Fleet, text: str, sort: str = "last_at", offset: int = 0) -> Json:
    """Sessions whose id or agent holds `text`, an exact match first."""
    sessions, order = fleet.sessions.by_id.values(), ORDERS[sort]
    found = [each for each in sessions if stops.matches(text, each.session_id, each.agent)]
    answer = page(found, lambda each: (each.session_id != text, order(each)), summary, offset)
    return {"sessions": answer.pop("items"), **answer}


def children(fleet: Fleet, parent: str, offset: int = 0) -> Json:
    found = [fleet.sessions.by_id[name] for name in fleet.sessions.children.get(parent, ())]
    return page(found, lambda child: (child.first_at, child.session_id), summary, offset)


def with_runs(fleet: Fleet, session: SessionSummary) -> Json:
    """All of a session's own page but its timeline."""

    def stops_of(run: RunSummary) -> list[Json]:
        own: list[StopRecord] = fleet.stops.of_session(session.session_id)
        return [stops.shown(fleet, stop) for stop in own if _has(session, run, stop)]

    def earlier(run: RunSummary) -> Json:
        found = sorted(stops_of(run), key=lambda stop: not stop["shadow"])
        about = {"run_id": run.run_id, "outcome": run.outcome, "stop": found[-1] if found else None}
        return about | _times_and_figures(run)

    return {
        "session": summary(session),
        "children": len(fleet.sessions.children.get(session.session_id, ())),
        "runs": [*map(earlier, session.earlier_runs)],
        "stops": stops_of(session.run),
    }


def summary(session: SessionSummary) -> Json:
    """Of its latest run, but for `all_runs`."""
    in_force = session.in_force
    cause = in_force and session.cause_of(in_force)
    kill = confirmation(session.outcome, session.is_blocked, session.calls_since_stop > 0)
    return {
        "session_id": session.session_id,
        "run_id": session.run_id,
        "agent": session.agent,
        "parent": session.parent,
        "state": _state(session),
        "strategy": in_force and in_force.strategy,
        "reason": cause and cause.reason,
        "since": cause and cause.at,
        "kill": kill if session.killed else None,
        "until_pardoned": session.until_pardoned,
        **_times_and_figures(session.run),
        "all_runs": {"first_at": session.first_at, **stops.run_figures(session.figures)},
    }


def _times_and_figures(run: RunSummary) -> Json:
    return {"first_at": run.began_at, "last_at": run.last_at, **stops.run_figures(run.figures)}


def _has(session: SessionSummary, run: RunSummary, stop: StopRecord) -> bool:
    """A run's id may have been used before, long ago."""
    return stop.decision.at >= run.began_at and session.run_of(stop.decision) == run


def _state(session: SessionSummary) -> str:
    in_force = session.in_force
    if in_force and in_force.strategy == "contract_met":
        return "success"
    if session.is_blocked:
        return "stopped"
    if session.outcome == "stopped" and not in_force and session.lifted_at >= session.run.began_at:
        return "pardoned"
    return session.outcome or (in_force.action if in_force else "running")


def _is_stuck(session: SessionSummary, now: float) -> bool:
    """Warned or stopped, not ended, and with a recent event or decision."""
    in_force = session.in_force
    if in_force is None or in_force.strategy == "contract_met" or session.is_blocked:
        return False
    is_shared = in_force.strategy == shared_budget.STRATEGY and in_force.action != "escalate"
    if is_shared and not session.hits:
        return False  # its whole scope has this level, which the budget shows
    return max(session.last_at, in_force.at) > now - 3 * LIVE_SECONDS

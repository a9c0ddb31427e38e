"""What the dashboard shows, as JSON values. Lists are cut to a page here, not in the browser."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from msgspec import to_builtins
from msgspec.structs import asdict

from ...detectors.patterns import PATTERNS
from ...detectors.rules import shared_budget
from ...schemas.decisions import RANK
from ..stats.reports import NO_TOOL, SLOT_SECONDS, Cell, DecisionSummary, Pair, SessionSummary
from .model import Fleet
from .sessions import LIVE_SECONDS

Json = dict[str, Any]

PAGE = 50
POINTS = 60
SPANS = (300, 900, 3600)


def overview(fleet: Fleet, now: float, span: int) -> Json:
    """The whole page but for the health of the topics. Sums cover the last `span` seconds."""
    cells = fleet.totals.since(now - span)
    total = _sum(cells.values())
    stuck = [session for session in fleet.sessions.flagged.values() if _is_stuck(session, now)]
    return {
        "now": now,
        "sessions": {
            "known": len(fleet.sessions.by_id),
            "live": fleet.sessions.live(now),
            "stuck": len(stuck),
        },
        "total": asdict(total) | {"patterns": {p: total.patterns.get(p, 0) for p in PATTERNS}},
        "series": _series(fleet, now, span),
        "stuck": [summary(session) for session in heapq.nlargest(PAGE, stuck, key=_badness)],
        "kills": _kills(fleet),
        "shadow": _shadow(fleet),
        "agents": _grouped(cells, by=0),
        "tools": _grouped({pair: c for pair, c in cells.items() if pair[1] != NO_TOOL}, by=1),
        "no_args": _without_arguments(cells),
        "holds": _holds(fleet, now),
        "budgets": to_builtins(fleet.budgets.states(now)),
        "gaps": to_builtins(fleet.notes.gaps()),
    }


def minutes(fleet: Fleet) -> list[Json]:
    """Every per-minute total that is kept, oldest first."""
    return [
        {"minute": start, "agent": agent, "tool": tool or None, **asdict(cell)}
        for start in sorted(fleet.totals.minutes)
        for (agent, tool), cell in sorted(fleet.totals.cells(start).items())
    ]


def search(fleet: Fleet, text: str) -> Json:
    """Sessions whose id or agent holds `text`: an exact match first, then the latest."""
    wanted = text.casefold()
    found = [
        session
        for name, session in fleet.sessions.by_id.items()
        if wanted in name.casefold() or (session.agent and wanted in session.agent.casefold())
    ]
    best = heapq.nlargest(
        PAGE, found, key=lambda session: (session.session_id == text, session.last_at)
    )
    return {"count": len(found), "sessions": [summary(session) for session in best]}


def summary(session: SessionSummary) -> Json:
    in_force = session.in_force
    cause = in_force and session.cause_of(in_force)
    return {
        "session_id": session.session_id,
        "run_id": session.run_id,
        "agent": session.agent,
        "parent": session.parent,
        "state": _state(session),
        "strategy": in_force and in_force.strategy,
        "reason": cause and cause.reason,
        "since": cause and cause.at,
        "kill": _confirmation(session, in_force) if in_force and session.killed else None,
        "until_pardoned": session.until_pardoned,
        "first_at": session.first_at,
        "last_at": session.last_at,
        "calls": session.calls,
        "turns": session.turns,
        "errors": session.errors,
        "cost_usd": session.cost_usd,
        "tokens": session.tokens,
    }


def _state(session: SessionSummary) -> str:
    in_force = session.in_force
    if in_force and in_force.strategy == "contract_met":
        return "success"
    if session.is_blocked:
        return "stopped"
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


def _badness(session: SessionSummary) -> tuple[int, int, float, int]:
    return (
        RANK[session.in_force.action] if session.in_force else 0,
        session.hits,
        session.cost_usd,
        session.calls,
    )


def _confirmation(session: SessionSummary | None, kill: DecisionSummary) -> str:
    """What became of a kill."""
    if session is None:
        return "ended"
    if kill.run_id not in (None, session.run_id):
        run = next((run for run in session.earlier_runs if run.run_id == kill.run_id), None)
        if run and run.kill is None:
            return "lifted"
        return "confirmed" if run and run.outcome == "stopped" else "ended"
    if kill.run_id is None and session.restarted_at >= kill.at:
        return "ended"
    if any(
        r.action == "continue" and not r.shadow and r.offset > kill.offset
        for r in session.decisions
    ):
        return "lifted"
    if session.is_blocked:
        return "confirmed"
    if session.outcome is not None:
        return "confirmed" if session.outcome == "stopped" else "ended"
    return "ignored" if session.calls_since_stop else "waiting"


def _kills(fleet: Fleet) -> list[Json]:
    """Newest first. A stop that was then escalated shows once, with the reason for the stop."""
    shown: list[Json] = []
    for name, kill in sorted(fleet.sessions.kills.values(), key=_when, reverse=True):
        session = fleet.sessions.by_id.get(name)
        if len(shown) < PAGE and (session is None or session.cause_of(kill) is kill):
            outage = fleet.incidents.outage_stops.get(kill.id)
            outcome = {"kill": _confirmation(session, kill), "outage": outage}
            shown.append(_listed(name, session, kill) | outcome)
    return shown


def _shadow(fleet: Fleet) -> list[Json]:
    latest = heapq.nlargest(PAGE, fleet.sessions.shadow.values(), key=_when)
    return [_listed(name, fleet.sessions.by_id.get(name), decision) for name, decision in latest]


def _when(item: tuple[str, DecisionSummary]) -> tuple[float, int]:
    return item[1].at, item[1].offset


def _listed(name: str, session: SessionSummary | None, decision: DecisionSummary) -> Json:
    return {"session_id": name, "agent": session and session.agent, **decision_fields(decision)}


def decision_fields(decision: DecisionSummary) -> Json:
    return {
        "at": decision.at,
        "run_id": decision.run_id,
        "action": "success" if decision.strategy == "contract_met" else decision.action,
        "strategy": decision.strategy,
        "reason": decision.reason,
        "shadow": decision.shadow,
    }


def _series(fleet: Fleet, now: float, span: int) -> Json:
    step = max(span // POINTS, SLOT_SECONDS)
    first = (int(now) // step - POINTS + 1) * step
    points = [asdict(slot) for slot in fleet.totals.series(first, step, POINTS)]
    return {"first": first, "step": step, "points": points}


def _grouped(cells: dict[Pair, Cell], by: int) -> list[Json]:
    groups: defaultdict[str, Cell] = defaultdict(Cell)
    for pair, cell in cells.items():
        groups[pair[by]].add(cell)
    busiest = heapq.nlargest(PAGE, groups.items(), key=lambda item: item[1].calls + item[1].turns)
    shown = ("calls", "turns", "errors", "cost_usd", "kills")
    return [{"name": name} | {key: getattr(cell, key) for key in shown} for name, cell in busiest]


def _without_arguments(cells: dict[Pair, Cell]) -> list[Json]:
    """Agents with calls whose arguments are absent or redacted: repeats of those go unseen."""
    blind: Counter[str] = Counter()
    calls: Counter[str] = Counter()
    for (agent, _), cell in cells.items():
        blind[agent] += cell.no_args
        calls[agent] += cell.calls
    worst = (+blind).most_common(PAGE)
    return [{"name": agent, "no_args": count, "calls": calls[agent]} for agent, count in worst]


def _holds(fleet: Fleet, now: float) -> Json:
    cap = fleet.cap
    return {
        "paused": fleet.paused(now),
        "outages": [_outage(fleet, tool) for tool in fleet.incidents.outages],
        "cap": {
            "per_minute": cap.per_minute,
            "stops": len(cap.stops),
            "waiting": cap.waiting,
            "reached": fleet.incidents.capped_since is not None,
        },
    }


def _outage(fleet: Fleet, tool: str) -> Json:
    outage, caused = fleet.incidents.outages[tool], fleet.incidents.outage_stops
    stopped = {
        name: None
        for name, kill in fleet.sessions.kills.values()
        if caused.get(kill.id) == tool and kill.at >= outage.since
    }
    return {
        "tool": tool,
        "sessions": fleet.outages.sessions(tool),
        "since": outage.since,
        "signature": outage.signature,
        "error": outage.error,
        "stopped": [*stopped],
    }


def _sum(cells: Iterable[Cell]) -> Cell:
    total = Cell()
    for cell in cells:
        total.add(cell)
    return total

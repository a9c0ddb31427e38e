"""The fleet at a glance, with the first page of each list."""

import math

from msgspec import to_builtins

from ..model import Fleet
from ..timeline import Json
from ..totals import HISTORY_SECONDS, HOUR, range_start
from . import sessions, stops, totals

SPANS = (300, 900, HOUR, 24 * HOUR, 7 * 24 * HOUR, HISTORY_SECONDS)


def overview(fleet: Fleet, now: float, span: int) -> Json:
    """All but the health of the topics. Sums and charts cover the last `span` seconds alike."""
    first = range_start(now - span, now)
    parts, stuck = fleet.totals.parts_since(first), sessions.stuck(fleet, now)
    return {
        "now": now,
        "since": first,
        "kept_since": fleet.totals.first_start(),
        "sessions": {
            "known": len(fleet.sessions.by_id),
            "live": fleet.sessions.live(now),
            "stuck": stuck["count"],
        },
        "total": totals.total(parts),
        "series": totals.series(fleet, first, span, now),
        "stuck": stuck["items"],
        "kills": stops.kills(fleet, now)["items"],
        "unreviewed": sum(stop.review is None for stop in fleet.stops.since(now - HISTORY_SECONDS)),
        "shadow": stops.shadow_decisions(fleet)["items"],
        "agents": totals.grouped(parts, "agent", "steps")["items"],
        "tools": totals.grouped(parts, "tool", "steps")["items"],
        "no_args": totals.grouped(parts, "no_args", "no_args")["items"],
        "holds": _holds(fleet, now),
        "budgets": to_builtins(fleet.budgets.states(now)),
        "gaps": to_builtins(fleet.notes.gaps()),
    }


def _holds(fleet: Fleet, now: float) -> Json:
    cap, until = fleet.cap, fleet.paused_until
    return {
        "paused": fleet.paused(now),
        "paused_until": until if now < until < math.inf else None,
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
    recent = reversed(fleet.stops.since(outage.since))
    stopped = {stop.session_id: None for stop in recent if caused.get(stop.decision.id) == tool}
    return {
        "tool": tool,
        "sessions": fleet.outages.sessions(tool),
        "ended": fleet.outages.ended(tool),
        "since": outage.since,
        "signature": outage.signature,
        "error": outage.error,
        "stopped": [*stopped],
    }

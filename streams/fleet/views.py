"""What the dashboard shows, as JSON values. Lists are cut to a page here, not in the browser."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from msgspec.structs import asdict

from ...detectors.ladder import RANK
from ...detectors.patterns import PATTERNS
from .model import Fleet
from .reports import NO_TOOL, SLOT_SECONDS, Cell, Pair, Row, Ruling
from .roster import LIVE_SECONDS

Json = dict[str, Any]

PAGE = 50
POINTS = 60
SPANS = (300, 900, 3600)


def overview(fleet: Fleet, now: float, span: int) -> Json:
    """The whole page but for the health of the topics. Sums cover the last `span` seconds."""
    cells = fleet.totals.since(now - span)
    total = _sum(cells.values())
    stuck = [row for row in fleet.roster.troubled.values() if _is_stuck(row, now)]
    return {
        "now": now,
        "sessions": {
            "known": len(fleet.roster.rows),
            "live": fleet.roster.live(now),
            "stuck": len(stuck),
        },
        "total": asdict(total) | {"patterns": {p: total.patterns.get(p, 0) for p in PATTERNS}},
        "series": _series(fleet, now, span),
        "stuck": [summary(row) for row in heapq.nlargest(PAGE, stuck, key=_badness)],
        "kills": _kills(fleet),
        "shadow": _shadow(fleet),
        "agents": _grouped(cells, by=0),
        "tools": _grouped({pair: c for pair, c in cells.items() if pair[1] != NO_TOOL}, by=1),
        "no_args": _without_arguments(cells),
        "holds": _holds(fleet, now),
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
        row
        for name, row in fleet.roster.rows.items()
        if wanted in name.casefold() or (row.agent and wanted in row.agent.casefold())
    ]
    best = heapq.nlargest(PAGE, found, key=lambda row: (row.session_id == text, row.last_at))
    return {"count": len(found), "sessions": [summary(row) for row in best]}


def summary(row: Row) -> Json:
    standing = row.standing
    cause = standing and (_stop_before(row, standing) or standing)
    return {
        "session_id": row.session_id,
        "agent": row.agent,
        "parent": row.parent,
        "state": _state(row),
        "strategy": standing and standing.strategy,
        "reason": cause and cause.reason,
        "since": cause and cause.at,
        "kill": _confirmation(row, standing) if standing and row.killed else None,
        "first_at": row.first_at,
        "last_at": row.last_at,
        "calls": row.calls,
        "errors": row.errors,
        "cost_usd": row.cost_usd,
        "tokens": row.tokens,
    }


def _state(row: Row) -> str:
    standing = row.standing
    if standing and standing.strategy == "contract_met":
        return "success"
    return row.outcome or (standing.action if standing else "running")


def _is_stuck(row: Row, now: float) -> bool:
    """Warned or stopped, not ended, and not long gone."""
    standing = row.standing
    if standing is None or standing.strategy == "contract_met":
        return False
    return max(row.last_at, standing.at) > now - 3 * LIVE_SECONDS


def _badness(row: Row) -> tuple[int, int, float, int]:
    return RANK[row.standing.action] if row.standing else 0, row.hits, row.cost_usd, row.calls


def _confirmation(row: Row | None, kill: Ruling) -> str:
    """What became of a kill."""
    if row is None or row.restarted_at >= kill.at:
        return "ended"
    if any(r.action == "continue" and not r.shadow and r.offset > kill.offset for r in row.rulings):
        return "lifted"
    if row.outcome is not None:
        return "confirmed" if row.outcome == "stopped" else "ended"
    return "ignored" if row.calls_since else "waiting"


def _kills(fleet: Fleet) -> list[Json]:
    """Newest first. A stop that was then escalated shows once, with the reason for the stop."""
    shown: list[Json] = []
    for name, kill in sorted(fleet.roster.kills.values(), key=_when, reverse=True):
        row = fleet.roster.rows.get(name)
        if len(shown) < PAGE and not (row and _stop_before(row, kill)):
            shown.append(_ruling(name, row, kill) | {"kill": _confirmation(row, kill)})
    return shown


def _stop_before(row: Row, ruling: Ruling) -> Ruling | None:
    """The stop that `ruling` escalates, if it does."""
    before = [r for r in row.rulings if not r.shadow and r.offset < ruling.offset]
    return before[-1] if ruling.action == "escalate" and before and before[-1].is_kill else None


def _shadow(fleet: Fleet) -> list[Json]:
    latest = heapq.nlargest(PAGE, fleet.roster.shadow.values(), key=_when)
    return [_ruling(name, fleet.roster.rows.get(name), ruling) for name, ruling in latest]


def _when(item: tuple[str, Ruling]) -> tuple[float, int]:
    return item[1].at, item[1].offset


def _ruling(name: str, row: Row | None, ruling: Ruling) -> Json:
    return {"session_id": name, "agent": row and row.agent, **verdict(ruling)}


def verdict(ruling: Ruling) -> Json:
    return {
        "at": ruling.at,
        "action": "success" if ruling.strategy == "contract_met" else ruling.action,
        "strategy": ruling.strategy,
        "reason": ruling.reason,
        "shadow": ruling.shadow,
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
    busiest = heapq.nlargest(PAGE, groups.items(), key=lambda item: item[1].calls)
    shown = ("calls", "errors", "cost_usd", "kills")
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
        "outages": [
            {"tool": tool, "sessions": fleet.outages.sessions(tool), **asdict(outage)}
            for tool, outage in fleet.incidents.outages.items()
        ],
        "cap": {
            "per_minute": cap.per_minute,
            "stops": len(cap.stops),
            "waiting": cap.waiting,
            "reached": fleet.incidents.capped_since is not None,
        },
    }


def _sum(cells: Iterable[Cell]) -> Cell:
    total = Cell()
    for cell in cells:
        total.add(cell)
    return total

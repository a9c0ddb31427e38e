"""The fleet's totals over a range of time."""

from collections.abc import Iterable

from msgspec.structs import asdict

from ....detectors.patterns import PATTERNS
from ...stats.figures import Figures, Table, add_table
from ...stats.reports import SLOT_SECONDS, Cell
from ..breakdown import Breakdown
from ..model import Fleet
from ..timeline import Json
from ..totals import HOUR, KEEP_SECONDS
from .pages import Order, page

POINTS = 60  # in a chart, about
GROUPS = ("agent", "tool", "model", "label", "no_args")
ORDERS: dict[str, Order[tuple[str, Figures]]] = {
    **{
        field: lambda row, field=field: (-getattr(row[1], field), -row[1].steps, row[0])
        for field in Figures.__struct_fields__
    },
    "steps": lambda row: (-row[1].steps, row[0]),
    "name": lambda row: row[0],
}


def total(parts: Iterable[Breakdown]) -> Json:
    cell = Cell()
    for part in parts:
        cell.add(part.total)
    return asdict(cell) | {"patterns": {name: cell.patterns.get(name, 0) for name in PATTERNS}}


def grouped(parts: Iterable[Breakdown], by: str, sort: str, offset: int = 0) -> Json:
    """`no_args` gives the agents with absent or redacted arguments, whose repeats go unseen."""
    table: Table = {}
    for part in parts:
        add_table(table, _table(part, by))
    rows = [row for row in table.items() if by != "no_args" or row[1].no_args]
    return page(rows, ORDERS[sort], lambda row: {"name": row[0], **asdict(row[1])}, offset)


def series(fleet: Fleet, first: int, span: int, now: float) -> Json:
    unit = SLOT_SECONDS if span <= KEEP_SECONDS else HOUR
    step = max(round(span / POINTS / unit), 1) * unit
    points = [asdict(slot) for slot in fleet.totals.series(first, step, now)]
    return {"first": first, "step": step, "points": points}


def minutes(fleet: Fleet) -> list[Json]:
    """Every total of the last hour by minute, oldest first."""
    return [
        {"minute": start, "agent": agent, "tool": tool or None, **asdict(cell)}
        for start in fleet.totals.recent_starts()
        for (agent, tool), cell in sorted(fleet.totals.cells(start).items())
    ]


def _table(part: Breakdown, by: str) -> Table:
    if by == "label":
        labels = part.labels.items()
        return {f"{name}={value}": row for name, rows in labels for value, row in rows.items()}
    if by == "model":
        return part.models_and_rest
    return part.tools if by == "tool" else part.agents

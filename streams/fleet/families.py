"""Parents and children, which may lie in different partitions."""

from collections.abc import Iterator

from xxhash import xxh3_128_hexdigest

from ...schemas.events import Event, Family, Stop
from ...schemas.text import printable
from .reports import Row, Ruling
from .roster import Roster

MAX_GENERATIONS = 100  # how far below a session its descendants are followed
_MOST_COST, _MOST_TOKENS = 1e12, 2**53  # what an event may carry


class Families:
    """Tells each ancestor what its descendants have used, and stops those of a stopped one."""

    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self._changed: set[str] = set()
        self._told: dict[str, tuple[float, Family]] = {}
        self._stopped: dict[str, str] = {}  # the decision that each child was last stopped for

    def touch(self, row: Row) -> None:
        if row.session_id in self._roster.children:
            self._changed.add(row.session_id)
        if row.parent is not None:
            self._changed.add(row.parent)

    def forget(self, session_id: str) -> None:
        self._told.pop(session_id, None)
        self._stopped.pop(session_id, None)

    def step(self, paused: bool) -> list[Event]:
        """The events that the changes since the last step call for."""
        events: list[Event] = []
        for row in self._with_ancestors():
            if row.standing and row.killed:
                if not paused or row.standing.strategy in ("operator", "parent_stopped"):
                    events += self._stops(row, row.standing)
            elif row.outcome is None:
                events += self._totals(row)
        return events

    def _with_ancestors(self) -> list[Row]:
        rows = self._roster.rows
        found: dict[str, Row] = {}
        while self._changed:
            name: str | None = self._changed.pop()
            while name in rows and name not in found:
                found[name] = rows[name]
                name = rows[name].parent
        return list(found.values())

    def _descendants(self, top: Row) -> Iterator[tuple[Row, int]]:
        """Those of its present run, each with its generation."""
        rows, children = self._roster.rows, self._roster.children
        generation = [top]
        for depth in range(1, MAX_GENERATIONS + 1):
            names = (name for row in generation for name in children.get(row.session_id, ()))
            generation = [
                row
                for row in map(rows.__getitem__, names)
                if row is not top and row.last_at >= top.restarted_at
            ]
            if not generation:
                return
            yield from ((row, depth) for row in generation)

    def _totals(self, top: Row) -> list[Family]:
        below = list(self._descendants(top))
        # A pardon covers the spawning so far, but not the spending.
        depths = [depth for row, depth in below if row.first_at >= top.lifted_at]
        family = Family(
            session_id=top.session_id,
            descendants=len(depths),
            depth=max(depths, default=0),
            cost_usd=min(round(sum(row.cost_usd for row, _ in below), 9), _MOST_COST),
            tokens=min(sum(row.tokens for row, _ in below), _MOST_TOKENS),
        )
        news = max(top.restarted_at, top.lifted_at), family
        if not below or self._told.get(top.session_id) == news:
            return []
        self._told[top.session_id] = news
        return [family]

    def _stops(self, top: Row, cause: Ruling) -> Iterator[Stop]:
        for row, _ in self._descendants(top):
            halted = row.standing is not None and row.standing.action != "warn"
            if row.outcome or halted or row.lifted_at > cause.at:
                continue
            if self._stopped.get(row.session_id) != cause.id:
                self._stopped[row.session_id] = cause.id
                yield Stop(
                    session_id=row.session_id,
                    id=xxh3_128_hexdigest(f"{cause.id} {row.session_id}".encode()),
                    by="parent",
                    reason=printable(f"{top.session_id} ({cause.strategy})", 200),
                )

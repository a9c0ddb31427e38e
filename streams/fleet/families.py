"""Parents and children, which may lie in different partitions."""

from collections.abc import Iterator

from xxhash import xxh3_128_hexdigest

from ...schemas.events import Event, Family, Stop
from ...schemas.text import printable
from ..stats.reports import DecisionSummary, SessionSummary
from .sessions import SessionIndex

MAX_GENERATIONS = 100  # how far below a session its descendants are followed
_MOST_COST, _MOST_TOKENS = 1e12, 2**53  # what an event may carry


class Families:
    """Tells each ancestor what its descendants have used, and passes its stop on to them."""

    def __init__(self, sessions: SessionIndex) -> None:
        self._sessions = sessions
        self._changed: set[str] = set()
        self._told: dict[str, tuple[float, Family]] = {}
        self._stopped: dict[str, str] = {}  # the decision that each child was last stopped for

    def touch(self, session: SessionSummary) -> None:
        if session.session_id in self._sessions.children:
            self._changed.add(session.session_id)
        if session.parent is not None:
            self._changed.add(session.parent)

    def forget(self, session_id: str) -> None:
        self._told.pop(session_id, None)
        self._stopped.pop(session_id, None)

    def step(self, paused: bool) -> list[Event]:
        """The events that the changes since the last step call for."""
        events: list[Event] = []
        for session in self._with_ancestors():
            if session.in_force and session.killed:
                if not paused or session.in_force.strategy in ("operator", "parent_stopped"):
                    events += self._stops(session, session.in_force)
            elif session.outcome is None:
                events += self._totals(session)
        return events

    def _with_ancestors(self) -> list[SessionSummary]:
        sessions = self._sessions.by_id
        found: dict[str, SessionSummary] = {}
        while self._changed:
            name: str | None = self._changed.pop()
            while name in sessions and name not in found:
                found[name] = sessions[name]
                name = sessions[name].parent
        return list(found.values())

    def _descendants(self, top: SessionSummary) -> Iterator[tuple[SessionSummary, int]]:
        """The descendants active in `top`'s current run, each with its depth (1 for a child)."""
        sessions, children = self._sessions.by_id, self._sessions.children
        generation = [top]
        for depth in range(1, MAX_GENERATIONS + 1):
            names = (
                name for session in generation for name in children.get(session.session_id, ())
            )
            generation = [
                session
                for session in map(sessions.__getitem__, names)
                if session is not top and session.last_at >= top.restarted_at
            ]
            if not generation:
                return
            yield from ((session, depth) for session in generation)

    def _totals(self, top: SessionSummary) -> list[Family]:
        below = list(self._descendants(top))
        # A pardon resets the count and depth of descendants, but not their cost and tokens.
        depths = [depth for session, depth in below if session.first_at >= top.lifted_at]
        family = Family(
            session_id=top.session_id,
            descendants=len(depths),
            depth=max(depths, default=0),
            cost_usd=min(round(sum(session.cost_usd for session, _ in below), 9), _MOST_COST),
            tokens=min(sum(session.tokens for session, _ in below), _MOST_TOKENS),
        )
        news = max(top.restarted_at, top.lifted_at), family
        if not below or self._told.get(top.session_id) == news:
            return []
        self._told[top.session_id] = news
        return [family]

    def _stops(self, top: SessionSummary, cause: DecisionSummary) -> Iterator[Stop]:
        for session, _ in self._descendants(top):
            halted = session.in_force is not None and session.in_force.action != "warn"
            if session.outcome or halted or session.lifted_at > cause.at:
                continue
            if self._stopped.get(session.session_id) != cause.id:
                self._stopped[session.session_id] = cause.id
                yield Stop(
                    session_id=session.session_id,
                    id=xxh3_128_hexdigest(f"{cause.id} {session.session_id}".encode()),
                    by="parent",
                    reason=printable(f"{top.session_id} ({cause.strategy})", 200),
                )

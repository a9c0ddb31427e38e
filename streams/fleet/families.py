"""Parents and children, which may lie in different partitions.

A child's run belongs to the run of its parent in which it began. One that began between two of them
belongs to the later, since an agent reports the call that starts a child only when that returns.
Until that later run is heard from, a stop still reaches retries and the children that report late.
"""

from collections.abc import Iterator

from xxhash import xxh3_128_hexdigest

from ...detectors.rules import shared_budget
from ...schemas.events import MAX_COUNT, MAX_USD, Event, Family, Stop
from ...schemas.text import printable
from ..stats.summaries import Kill, RunSummary, SessionSummary
from .sessions import SessionIndex

MAX_GENERATIONS = 100  # how far below a session its descendants are followed
_FIRST_REPORT_SECONDS = 30.0  # that a child may take to send its first event
_SAME_MOMENT = 0.01  # seconds; events that are sent together reach their partitions in any order


class Families:
    """Tells each ancestor what its descendants have used, and passes its stop on to them."""

    def __init__(self, sessions: SessionIndex) -> None:
        self._sessions = sessions
        self._changed: set[str] = set()
        self._told: dict[str, tuple[float, Family]] = {}
        self._stopped: dict[str, str] = {}  # the id of the last stop that was sent to each child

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
            for run in session.runs:
                if run.kill and _is_passed_on(run.kill, paused):
                    events += self._stops(session, run, run.kill)
            if session.outcome is None and not session.killed:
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

    def _descendants(
        self, top: SessionSummary, since: float
    ) -> Iterator[tuple[SessionSummary, int]]:
        """The descendants active since that time, each with its depth (1 for a child)."""
        sessions, children = self._sessions.by_id, self._sessions.children
        generation = [top]
        for depth in range(1, MAX_GENERATIONS + 1):
            names = (
                name for session in generation for name in children.get(session.session_id, ())
            )
            generation = [
                session
                for session in map(sessions.__getitem__, names)
                if session is not top and session.last_at >= since
            ]
            if not generation:
                return
            yield from ((session, depth) for session in generation)

    def _totals(self, top: SessionSummary) -> list[Family]:
        since = top.restarted_at - _SAME_MOMENT
        below = [each for each in self._descendants(top, since) if each[0].run.began_at >= since]
        # A pardon resets the count and depth of descendants, but not their cost and tokens.
        depths = [depth for session, depth in below if session.run.began_at >= top.lifted_at]
        spent = [_spent_since(session, since) for session, _ in below]
        family = Family(
            session_id=top.session_id,
            run_id=top.run_id,
            descendants=len(depths),
            depth=max(depths, default=0),
            cost_usd=min(round(sum(cost for cost, _ in spent), 9), MAX_USD),
            tokens=min(sum(tokens for _, tokens in spent), MAX_COUNT),
        )
        news = max(top.restarted_at, top.lifted_at), family
        if not below or self._told.get(top.session_id) == news:
            return []
        self._told[top.session_id] = news
        return [family]

    def _stops(self, top: SessionSummary, run: RunSummary, kill: Kill) -> Iterator[Stop]:
        """Stop the descendants of a run of `top`, but none that belongs to a later one."""
        for session, _ in self._descendants(top, run.previous_ended_at):
            name = session.session_id
            halted = session.in_force is not None and session.in_force.action != "warn"
            spared = session.lifted_at > kill.at or _follows(session, top, run)
            if session.outcome or halted or spared:
                continue
            retry = f" {session.run_id} {session.began_at}" if session.earlier_runs else ""
            stop_id = xxh3_128_hexdigest(f"{kill.id} {name}{retry}".encode())
            if self._stopped.get(name) != stop_id:
                self._stopped[name] = stop_id
                reason = printable(f"{top.session_id} ({kill.strategy})", 200)
                yield Stop(
                    session_id=name, id=stop_id, run_id=session.run_id, by="parent", reason=reason
                )


def _is_passed_on(kill: Kill, paused: bool) -> bool:
    """A budget across sessions stops only its own scope, and lifts only the stops that it made."""
    if paused:
        return kill.strategy in ("operator", "parent_stopped")
    return kill.strategy != shared_budget.STRATEGY


def _follows(child: SessionSummary, top: SessionSummary, run: RunSummary) -> bool:
    """Whether the child's run belongs to a later run of `top` than this stopped one."""
    if run in top.earlier_runs:
        return child.run.began_at >= run.last_at - _SAME_MOMENT
    # The next run has not reported yet, but its children may have. A retry is not one of them.
    is_over = run.outcome is not None and not top.until_pardoned
    return is_over and child.first_at > run.last_at + _FIRST_REPORT_SECONDS


def _spent_since(session: SessionSummary, since: float) -> tuple[float, int]:
    """The cost and tokens of those of its runs that began since then. Its latest is one."""
    if session.first_at >= since:
        return session.cost_usd, session.tokens
    first = next(run for run in session.runs if run.began_at >= since)
    return max(session.cost_usd - first.cost_before, 0.0), session.tokens - first.tokens_before

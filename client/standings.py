"""Which decisions concern a subscriber, and which of them are in force."""

from collections import OrderedDict
from collections.abc import Iterable
from fnmatch import fnmatchcase

from ..schemas.decisions import Decision
from .control import Received

MOST_SESSIONS = 100_000
_ESCALATION = ("stop", "escalate")


class Standings:
    """An escalation joins the stop before it, which alone says why the session was stopped."""

    def __init__(self) -> None:
        self._in_force: OrderedDict[str, list[Received]] = OrderedDict()

    def note(self, received: Received) -> None:
        decision = received.decision
        if decision.scope == "session":
            before = self._in_force.pop(decision.session_id, [])
            stop = [r for r in before if (r.decision.action, decision.action) == _ESCALATION]
            if decision.action != "continue":
                self._in_force[decision.session_id] = [*stop, received]
            if len(self._in_force) > MOST_SESSIONS:
                self._in_force.popitem(last=False)

    def forget(self, session_id: str) -> None:
        self._in_force.pop(session_id, None)

    def of(self, session_id: str, since: float | None = None) -> Decision | None:
        in_force = self._in_force.get(session_id, ())
        return next((r.decision for r in in_force if is_current(r, since)), None)

    def halts(self) -> list[list[Received]]:
        """For each halted session, its stop and any escalation. Oldest first."""
        return [each for each in self._in_force.values() if each[0].decision.halts]


def is_current(received: Received, since: float | None) -> bool:
    """Whether the event behind a decision came after `since`, however late it was judged."""
    ts = received.decision.ts
    # Kafka's times are cut to the millisecond.
    return since is None or (received.at + 0.001 if ts is None else ts) >= since


class Filter:
    """Picks decisions by agent and by session. Those about the whole fleet always pass."""

    def __init__(
        self, agents: str | Iterable[str] | None, sessions: str | Iterable[str] | None
    ) -> None:
        self._agents, self._sessions = _globs(agents), _globs(sessions)

    def __call__(self, decision: Decision) -> bool:
        return decision.scope == "fleet" or (
            _matches(decision.agent or "", self._agents)
            and _matches(decision.session_id, self._sessions)
        )


def _globs(names: str | Iterable[str] | None) -> tuple[str, ...] | None:
    return None if names is None else (names,) if isinstance(names, str) else tuple(names)


def _matches(name: str, globs: tuple[str, ...] | None) -> bool:
    return globs is None or name in globs or any(fnmatchcase(name, glob) for glob in globs)

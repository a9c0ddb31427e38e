"""Which decisions are in force for each session.

    continue      clears what was in force
    escalate      joins the stop before it, because only the stop says why the session was stopped
    warn, stop    replace what was in force

The TypeScript client has the same rule in `js/src/active.ts`. Both are tested against
`schemas/vectors/in_force.json`.
"""

import time
from collections import OrderedDict
from typing import NamedTuple, Protocol, TypeVar

from ..schemas.decisions import Action, Decision


class HasAction(Protocol):
    @property
    def action(self) -> str: ...


D = TypeVar("D", bound=HasAction)


def in_force_after(before: tuple[D, ...], decision: D) -> tuple[D, ...]:
    """What is in force for one session after `decision`: its cause first, the latest last."""
    if decision.action == "continue":
        return ()
    if decision.action == "escalate" and before and before[0].action == "stop":
        return before[0], decision
    return (decision,)


class Received(NamedTuple):
    """A decision and the time at which it was published."""

    decision: Decision
    at: float

    @property
    def action(self) -> Action:
        return self.decision.action

    def caused_since(self, since: float | None) -> bool:
        """Whether the event behind it happened at or after `since`, however late it was judged."""
        ts = self.decision.ts
        # Kafka's times are cut to the millisecond.
        return since is None or (self.at + 0.001 if ts is None else ts) >= since


class _Session(NamedTuple):
    in_force: tuple[Received, ...]
    active_at: float


class ActiveDecisions:
    """Applies `in_force_after` to many sessions. Threads that change it need a lock.

    A session is forgotten after `idle_seconds` without a decision or a `touch`. Beyond
    `max_sessions`, the one that has been idle longest is forgotten.
    """

    def __init__(
        self, *, idle_seconds: float | None = None, max_sessions: int | None = None
    ) -> None:
        self._idle_seconds, self._max_sessions = idle_seconds, max_sessions
        self._sessions = OrderedDict[str, _Session]()  # the longest idle first

    def add(self, received: Received) -> None:
        """Take in the next decision. One about the whole fleet changes no session."""
        if received.decision.scope != "session":
            return
        session_id = received.decision.session_id
        before = self._sessions.get(session_id)
        if in_force := in_force_after(before.in_force if before else (), received):
            self._store(session_id, _Session(in_force, received.at))
        else:
            self.forget(session_id)
        self._expire()

    def in_force(self, session_id: str) -> tuple[Received, ...]:
        """Nothing, one decision, or a stop and its escalation."""
        self._expire()
        session = self._sessions.get(session_id)
        return session.in_force if session else ()

    def cause(self, session_id: str, since: float | None = None) -> Decision | None:
        """The decision that says why the session is warned or stopped.

        `since` is when the present run began. It rules out earlier runs with the same id.
        """
        return next((r.decision for r in self.in_force(session_id) if r.caused_since(since)), None)

    def halted(self) -> list[tuple[Received, ...]]:
        """What is in force for each halted session, the longest idle first."""
        self._expire()
        return [s.in_force for s in self._sessions.values() if s.in_force[0].decision.halts]

    def touch(self, session_id: str) -> None:
        """Note that the session is still active, which postpones its expiry."""
        if in_force := self.in_force(session_id):
            self._store(session_id, _Session(in_force, time.time()))

    def forget(self, session_id: str) -> None:
        self._sessions.pop(session_id, None)

    def _store(self, session_id: str, session: _Session) -> None:
        self._sessions[session_id] = session
        self._sessions.move_to_end(session_id)
        if self._max_sessions is not None and len(self._sessions) > self._max_sessions:
            self._sessions.popitem(last=False)

    def _expire(self) -> None:
        if self._idle_seconds is not None:
            oldest = time.time() - self._idle_seconds
            while self._sessions and next(iter(self._sessions.values())).active_at < oldest:
                self._sessions.popitem(last=False)

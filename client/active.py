"""Which decisions are in force for each session.

    continue      clears what was in force
    escalate      joins the stop before it, because only the stop says why the session was stopped
    warn, stop    replace what was in force

The TypeScript client has the same rule in `js/src/active.ts`. Both are tested against
`schemas/vectors/in_force.json`.
"""

import time
from collections import OrderedDict
from collections.abc import Set
from heapq import merge
from typing import NamedTuple, Protocol, TypeVar

from ..schemas.decisions import Action, Decision
from .recent_dict import RecentDict

_MAX_ENDINGS = 20_000
_BUFFERED_SECONDS = 10.0  # for which the events of a run may still reach the log after its end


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
    """A decision, and two times by this machine's clock."""

    decision: Decision
    at: float  # when it was published
    caused_at: float  # when the event behind it happened, however late that was judged

    @property
    def action(self) -> Action:
        return self.decision.action

    def caused_since(self, since: float | None) -> bool:
        return since is None or self.caused_at >= since

    def applies(self, since: float | None) -> bool:
        """Whether it holds for the run that began at `since`."""
        return self.decision.until_pardoned or self.caused_since(since)


class _Session(NamedTuple):
    in_force: tuple[Received, ...]
    active_at: float


class _Ending(NamedTuple):
    run_id: str | None  # known if the run was halted
    at: float


class ActiveDecisions:
    """Applies `in_force_after` to many sessions. Threads that change it need a lock.

    A session is forgotten after `idle_seconds` without a decision or a `touch`. Beyond
    `max_sessions`, the one that has been idle longest is forgotten. Neither befalls one that is
    stopped until it is pardoned.
    """

    def __init__(
        self, *, idle_seconds: float | None = None, max_sessions: int | None = None
    ) -> None:
        self._idle_seconds, self._max_sessions = idle_seconds, max_sessions
        self._sessions = OrderedDict[str, _Session]()  # the longest idle first
        self._until_pardoned: dict[str, _Session] = {}
        self._endings = RecentDict[str, _Ending](_MAX_ENDINGS)

    def add(self, received: Received) -> None:
        """Take in the next decision. One about the whole fleet changes no session."""
        session_id = received.decision.session_id
        if received.decision.scope != "session" or self._is_late(received):
            return
        in_force = in_force_after(self.in_force(session_id), received)
        self._sessions.pop(session_id, None)
        self._until_pardoned.pop(session_id, None)
        if received.decision.until_pardoned:
            self._until_pardoned[session_id] = _Session(in_force, received.at)
        elif in_force:
            self._store(session_id, _Session(in_force, received.at))
        else:
            self._endings.pop(session_id, None)

    def in_force(self, session_id: str) -> tuple[Received, ...]:
        """Nothing, one decision, or a stop and its escalation."""
        self._expire()
        session = self._sessions.get(session_id) or self._until_pardoned.get(session_id)
        return session.in_force if session else ()

    def cause(self, session_id: str, since: float | None = None) -> Decision | None:
        """The decision that says why the session is warned or stopped.

        `since` is when the present run began. It rules out earlier runs with the same id.
        """
        return next((r.decision for r in self.in_force(session_id) if r.applies(since)), None)

    def halted(self) -> list[tuple[Received, ...]]:
        """What is in force for each halted session, the longest idle first."""
        return [in_force for in_force in self._all() if in_force[0].decision.halts]

    def standing(self) -> list[Received]:
        """All that is in force, warnings included, the longest idle session first."""
        return [each for in_force in self._all() for each in in_force]

    def keep_only(self, ids: Set[str]) -> None:
        """Drop what is in force for each session that has none of these decisions."""
        for sessions in (self._sessions, self._until_pardoned):
            for session_id, session in [*sessions.items()]:
                if not any(each.decision.id in ids for each in session.in_force):
                    del sessions[session_id]

    def touch(self, session_id: str) -> None:
        """Note that the session is still active, which postpones its expiry."""
        if (in_force := self.in_force(session_id)) and session_id in self._sessions:
            self._store(session_id, _Session(in_force, time.time()))

    def lift(self, session_id: str) -> None:
        """Drop what is in force for the session's run. An operator's stop stays."""
        self._sessions.pop(session_id, None)

    def end_run(self, session_id: str) -> None:
        """The same, for a run that is over: decisions about it that are yet to come are dropped."""
        session = self._sessions.pop(session_id, None)
        last = session.in_force[-1].decision if session else None
        self._endings[session_id] = _Ending(
            last.run_id if last and last.halts else None, time.time()
        )

    def _all(self) -> list[tuple[Received, ...]]:
        self._expire()
        sessions = merge(
            self._sessions.values(), self._until_pardoned.values(), key=lambda s: s.active_at
        )
        return [session.in_force for session in sessions]

    def _is_late(self, received: Received) -> bool:
        decision, ending = received.decision, self._endings.get(received.decision.session_id)
        if ending is None or decision.action == "continue" or decision.until_pardoned:
            return False
        same_run = decision.run_id is not None and decision.run_id == ending.run_id
        return received.caused_at <= ending.at + (_BUFFERED_SECONDS if same_run else 0.0)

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

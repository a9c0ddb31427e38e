"""The gateway's copy of the control topic: the decisions in force, the recent and the new."""

import asyncio
from collections import deque
from collections.abc import Callable, Generator
from contextlib import contextmanager
from itertools import dropwhile

from ...client.active import ActiveDecisions, Received
from ...client.connection import Connection
from ...client.control import follow
from ...detectors.rules import LIFTED_BY_USER_TURN
from ...schemas.decisions import Decision

_RECENT = 10_000  # decisions kept for a stream that reconnects

Listener = Callable[[Decision], None]


class DecisionFeed:
    """It is rebuilt from the topic at every start, so a gateway keeps nothing of its own.

    A worker forgets a session that has been idle for `idle_seconds` without saying so. The feed
    does the same, or it would enforce a stop that no pardon can lift any more.
    """

    def __init__(self, idle_seconds: float) -> None:
        self.caught_up = asyncio.Event()
        self._active = ActiveDecisions(idle_seconds=idle_seconds)
        self._recent = deque[Decision](maxlen=_RECENT)
        self._listeners = set[Listener]()

    async def run(self, connection: Connection) -> None:
        async for received in follow(connection, from_beginning=True, on_live=self.caught_up.set):
            self.add(received)

    def add(self, received: Received) -> None:
        self._recent.append(received.decision)
        self._active.add(received)
        for listener in self._listeners:
            listener(received.decision)

    def check_in(self, session_id: str) -> list[Decision]:
        """Note that the session is active, and return the decisions in force for it."""
        if not self.caught_up.is_set():  # what has been read so far may have been lifted since
            return []
        self._active.touch(session_id)
        return [each.decision for each in self._active.in_force(session_id)]

    def user_turn(self, session_id: str) -> None:
        """Lift at once what a worker will lift for a user's turn, in case it is slow or down."""
        in_force = self._active.in_force(session_id)
        if in_force and in_force[-1].decision.strategy in LIFTED_BY_USER_TURN:
            self.forget(session_id)

    def forget(self, session_id: str) -> None:
        self._active.forget(session_id)

    def stops(self) -> list[Decision]:
        """Every stop in force, each followed by its escalation if it has one."""
        return [each.decision for in_force in self._active.halted() for each in in_force]

    def since(self, decision_id: str) -> list[Decision] | None:
        """The decisions after that one, or None if it is not among the recent."""
        tail = list(dropwhile(lambda decision: decision.id != decision_id, self._recent))
        return tail[1:] if tail else None

    @contextmanager
    def listening(self, listener: Listener) -> Generator[None]:
        self._listeners.add(listener)
        try:
            yield
        finally:
            self._listeners.discard(listener)

"""Where each session stands, as the control topic tells it."""

import asyncio
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Generator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import dropwhile

from msgspec.structs import replace

from ...client.connection import Connection
from ...client.control import follow
from ...detectors.rules import LIFTED_BY_USER_TURN
from ...schemas.decisions import Decision

_RECENT = 10_000  # decisions kept for a stream that reconnects

Listener = Callable[[Decision], None]


@dataclass(slots=True)
class Standing:
    decision: Decision
    active_at: float  # when the session was last heard of
    stop: Decision | None = None  # the one that an escalation follows
    told: bool = False  # whether the model has been given the advice

    @property
    def explained(self) -> Decision:
        """The decision, with the reason why the session was stopped if it is an escalation."""
        return replace(self.decision, reason=self.stop.reason) if self.stop else self.decision


class Board:
    """It is rebuilt from the topic at every start, so a gateway keeps nothing of its own.

    A worker forgets a session that has been idle for `idle_seconds` without saying so. The board
    does the same, or it would enforce a stop that no pardon can lift any more.
    """

    def __init__(self, idle_seconds: float) -> None:
        self.caught_up = asyncio.Event()
        self._idle_seconds = idle_seconds
        self._standings = OrderedDict[str, Standing]()  # the longest idle first
        self._recent = deque[Decision](maxlen=_RECENT)
        self._listeners = set[Listener]()

    async def run(self, connection: Connection) -> None:
        async for received in follow(connection, from_beginning=True, on_live=self.caught_up.set):
            self.post(received.decision, received.at)

    def post(self, decision: Decision, at: float) -> None:
        self._recent.append(decision)
        if decision.scope == "session":
            before = self._standings.pop(decision.session_id, None)
            escalates = before and (before.decision.action, decision.action) == ("stop", "escalate")
            if decision.action != "continue":
                stop = before.decision if before and escalates else None
                self._standings[decision.session_id] = Standing(decision, at, stop)
        self._expire()
        for listener in self._listeners:
            listener(decision)

    def visit(self, session_id: str) -> Standing | None:
        """Note that the session is active, and return its warning or stop if it has one."""
        self._expire()
        standing = self._standings.get(session_id)
        if standing is None or not self.caught_up.is_set():  # it may have been lifted since
            return None
        standing.active_at = time.time()
        self._standings.move_to_end(session_id)
        return standing

    def person_spoke(self, session_id: str) -> None:
        """Lift now what a worker is about to lift. It may be slow, or down."""
        standing = self._standings.get(session_id)
        if standing and standing.decision.strategy in LIFTED_BY_USER_TURN:
            self.forget(session_id)

    def forget(self, session_id: str) -> None:
        self._standings.pop(session_id, None)

    def stops(self) -> list[Decision]:
        """Those that stand, each followed by its escalation if it has one."""
        self._expire()
        pairs = ((each.stop, each.decision) for each in self._standings.values())
        return [decision for pair in pairs for decision in pair if decision and decision.halts]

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

    def _expire(self) -> None:
        oldest = time.time() - self._idle_seconds
        while self._standings and next(iter(self._standings.values())).active_at < oldest:
            self._standings.popitem(last=False)

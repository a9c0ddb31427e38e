"""Judges every session of one log: a file, or one partition of the events topic."""

from collections.abc import Sequence

from ..schemas.decisions import Decision
from ..schemas.events import Event, Hold
from ..schemas.policy import Policy
from .holds import Holds
from .judge import judge
from .session import Session
from .timers import fresh_if_expired


class Warden:
    """
    >>> from loopwarden.schemas import ToolCall
    >>> warden, call = Warden(), ToolCall(session_id="run-7", tool="ls", args="src", output="a.py")
    >>> [decision.action for _ in range(20) for decision in warden.judge(call)]
    ['warn', 'stop', 'escalate']
    """

    def __init__(self, policy: Policy | None = None) -> None:
        self.policy = policy or Policy()
        self.sessions: dict[str, Session] = {}
        self.holds = Holds()

    def judge(self, event: Event, at: float | None = None) -> Sequence[Decision]:
        """`at` is the log's own time for the event. Without it, no session expires."""
        if type(event) is Hold:
            self.holds.apply(event, at)
            return ()
        session = self.sessions.get(event.session_id)
        if session is None or at is not None:
            session = fresh_if_expired(self.policy, session, at or 0.0)
            self.sessions[event.session_id] = session
        return judge(self.policy, session, event, at, self.holds)

"""The core's entry point: applies the events of one log to their sessions."""

from typing import Protocol

from ..schemas.events import Event, Hold, Probe, Review
from ..schemas.policy import Policy
from .result import EventResult
from .state.holds import Holds
from .state.session import Session
from .timers import fresh_if_expired
from .transitions import apply


class SessionStore(Protocol):
    """Where a processor keeps sessions; a dict will do.

    The processor changes a session in place, and stores one only if it is new or has expired.
    """

    def get(self, session_id: str, /) -> Session | None: ...

    def __setitem__(self, session_id: str, session: Session, /) -> None: ...


class SessionProcessor:
    """Judges every session of one log: a file, or one partition of the events topic.

    >>> from loopwarden.schemas import ToolCall
    >>> call = ToolCall(session_id="run-7", id="call-1", tool="ls", args="src", output="a.py")
    >>> processor = SessionProcessor()
    >>> processor.process(call).progress.name, processor.process(call).accepted
    ('new_output', False)
    """

    def __init__(
        self,
        policy: Policy | None = None,
        sessions: SessionStore | None = None,
        holds: Holds | None = None,
    ) -> None:
        self.policy = policy or Policy()
        self.holds = holds or Holds()
        self.sessions: SessionStore = {} if sessions is None else sessions

    def process(self, event: Event, at: float | None = None) -> EventResult:
        """Apply an event. `at` is the log's time for it; without that, no session expires.

        Raises InvalidEvent, before any change to the session, for a contract that cannot be used.
        """
        if type(event) is Hold:
            self.holds.apply(event, at)
            return EventResult()
        if type(event) is Probe or type(event) is Review:
            return EventResult()
        stored = session = self.sessions.get(event.session_id)
        if session is None or at is not None:
            session = fresh_if_expired(self.policy, stored, at or 0.0)
            if session is not stored:
                self.sessions[event.session_id] = session
        return apply(self.policy, session, event, at, self.holds)

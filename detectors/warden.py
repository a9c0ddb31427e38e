"""The simplest way to use the core: events in, decisions out."""

from collections.abc import Sequence

from ..schemas.decisions import Decision
from ..schemas.events import Event
from .processor import SessionProcessor
from .state.session import Session


class Warden(SessionProcessor):
    """A processor that keeps its sessions in a dict, and answers with the decisions alone.

    >>> from loopwarden.schemas import ToolCall
    >>> warden, call = Warden(), ToolCall(session_id="run-7", tool="ls", args="src", output="a.py")
    >>> [decision.action for _ in range(20) for decision in warden.judge(call)]
    ['warn', 'stop', 'escalate']
    """

    sessions: dict[str, Session]  # pyright: ignore[reportIncompatibleVariableOverride]

    def judge(self, event: Event, at: float | None = None) -> Sequence[Decision]:
        return self.process(event, at).decisions

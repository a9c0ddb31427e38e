"""Events, decisions and policy: the types that every other layer shares."""

from .bounds import Bounds, Contract
from .decisions import Decision, Evidence
from .errors import InvalidDecision, InvalidEvent, InvalidPolicy, LoopwardenError
from .events import (
    Checkpoint,
    Event,
    ModelTurn,
    Pardon,
    Resume,
    Review,
    SessionEnd,
    SessionStart,
    Stop,
    ToolCall,
    UserTurn,
)
from .policy import Policy, load_policy
from .wire import decode_decision, decode_event, encode, event_from

__all__ = [
    "Bounds",
    "Checkpoint",
    "Contract",
    "Decision",
    "Event",
    "Evidence",
    "InvalidDecision",
    "InvalidEvent",
    "InvalidPolicy",
    "LoopwardenError",
    "ModelTurn",
    "Pardon",
    "Policy",
    "Resume",
    "Review",
    "SessionEnd",
    "SessionStart",
    "Stop",
    "ToolCall",
    "UserTurn",
    "decode_decision",
    "decode_event",
    "encode",
    "event_from",
    "load_policy",
]

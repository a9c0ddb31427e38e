"""What runs inside an agent or an orchestrator. A name is imported when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .adapters import AgentStopped, FleetSupervisor, Supervisor
    from .connection import Connection
    from .emitter import AsyncEmitter, Emitter, SessionEmitter
    from .guards import (
        Action,
        ActionConfig,
        Decision,
        LoopDetectionConfig,
        LoopDetectionPolicy,
        LoopDetector,
        LoopGuard,
        LoopGuardCallback,
    )
    from .kill import KillSwitch, SessionStopped, cancel_task, end_process_group
    from .runner import Bounds, Loop, Until
    from .scrub import Scrubber
    from .subscriber import Subscriber

# Looked through in this order, the lightest first.
_MODULES = ("connection", "guards", "scrub", "emitter", "subscriber", "kill", "adapters", "runner")

__all__ = [
    "Action",
    "ActionConfig",
    "AgentStopped",
    "AsyncEmitter",
    "Bounds",
    "Connection",
    "Decision",
    "Emitter",
    "FleetSupervisor",
    "KillSwitch",
    "Loop",
    "LoopDetectionConfig",
    "LoopDetectionPolicy",
    "LoopDetector",
    "LoopGuard",
    "LoopGuardCallback",
    "Scrubber",
    "SessionEmitter",
    "SessionStopped",
    "Subscriber",
    "Supervisor",
    "Until",
    "cancel_task",
    "end_process_group",
]


def __getattr__(name: str) -> Any:
    for module in _MODULES if name in __all__ else ():
        if found := getattr(import_module(f".{module}", __name__), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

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
    from .pricing import Prices
    from .runner import Bounds, Loop, Until
    from .scrub import Scrubber
    from .subscriber import Subscriber

_MODULE_OF = {
    "AgentStopped": "adapters",
    "FleetSupervisor": "adapters",
    "Supervisor": "adapters",
    "Connection": "connection",
    "AsyncEmitter": "emitter",
    "Emitter": "emitter",
    "SessionEmitter": "emitter",
    "Action": "guards",
    "ActionConfig": "guards",
    "Decision": "guards",
    "LoopDetectionConfig": "guards",
    "LoopDetectionPolicy": "guards",
    "LoopDetector": "guards",
    "LoopGuard": "guards",
    "LoopGuardCallback": "guards",
    "KillSwitch": "kill",
    "SessionStopped": "kill",
    "cancel_task": "kill",
    "end_process_group": "kill",
    "Prices": "pricing",
    "Bounds": "runner",
    "Loop": "runner",
    "Until": "runner",
    "Scrubber": "scrub",
    "Subscriber": "subscriber",
}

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
    "Prices",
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
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULE_OF[name]}", __name__), name)

"""Guards that run inside the agent, with no broker.

They keep the interfaces, defaults and meanings of the libraries that they stand in for, so they
count repetition whether or not it makes progress. The detectors are the core's.
"""

from .exoclaw import LoopDetectionConfig, LoopDetectionPolicy
from .loop_detector import LoopDetector
from .loop_guard import LoopGuard, LoopGuardCallback
from .verdicts import Action, ActionConfig, Decision

__all__ = [
    "Action",
    "ActionConfig",
    "Decision",
    "LoopDetectionConfig",
    "LoopDetectionPolicy",
    "LoopDetector",
    "LoopGuard",
    "LoopGuardCallback",
]

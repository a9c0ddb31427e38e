"""Model-written runs, stuck and healthy. Each function yields the events of one session."""

from . import items, turns
from .healthy import HEALTHY
from .parts import steps
from .stuck import STUCK

__all__ = ["HEALTHY", "STUCK", "items", "steps", "turns"]

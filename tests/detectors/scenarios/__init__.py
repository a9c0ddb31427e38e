"""Model-written runs, stuck and healthy. Each function yields the calls of one session."""

from .healthy import HEALTHY
from .parts import steps
from .stuck import STUCK

__all__ = ["HEALTHY", "STUCK", "steps"]

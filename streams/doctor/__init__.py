"""`loopwarden doctor`: proves the path of an event, and names what is silently unguarded."""

from .checks import Check
from .diagnosis import Target, diagnose

__all__ = ["Check", "Target", "diagnose"]

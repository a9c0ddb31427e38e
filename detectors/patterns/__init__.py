"""Seven ways in which agents use tools. Patterns describe behaviour; they stop nothing."""

from .steps import PATTERNS, Instance, Pattern
from .tracker import PatternTracker, verdict

__all__ = ["PATTERNS", "Instance", "Pattern", "PatternTracker", "verdict"]

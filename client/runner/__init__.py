"""Runs any function or command in a loop with bounds, a contract and durable checkpoints."""

from ...schemas.bounds import Bounds
from .loop import Loop
from .records import Iteration, LoopRefused, Result
from .until import Until

__all__ = ["Bounds", "Iteration", "Loop", "LoopRefused", "Result", "Until"]

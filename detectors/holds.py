"""A released import path."""

from .state.holds import Holds

__all__ = ["Holds"]

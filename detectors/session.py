"""A released import path."""

from .state.session import Session

__all__ = ["Session"]

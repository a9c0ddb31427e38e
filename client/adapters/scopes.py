"""Which run the code at hand works for, so that a run that it starts becomes that one's child.

A scope follows the context: into tasks, and into the threads that frameworks run tools on.
"""

from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar

from .family import Relative

_current = ContextVar["Scope | None"]("loopwarden_scope", default=None)


class Scope:
    """One of a run's tool calls, or its `with` block. Without a `run`, the outer scope applies."""

    def __init__(self, run: Relative | None) -> None:
        self.run, self.outer = run, _innermost_open()
        _current.set(self)

    def leave(self) -> None:
        """Tasks that began inside stay in it. A generator may leave from another context."""
        if _current.get() is self:
            _current.set(self.outer)


@contextmanager
def inside(run: Relative | None) -> Generator[Scope]:
    token = _current.set(_current.get())
    try:
        yield Scope(run)
    finally:
        _current.reset(token)


def in_scope() -> Relative | None:
    scope = _innermost_open()
    return scope and scope.run


def _innermost_open() -> Scope | None:
    scope = _current.get()
    while scope and not (scope.run and scope.run.family.takes_children):
        scope = scope.outer
    return scope

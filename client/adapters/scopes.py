"""Which run the code at hand works for, so that a run that it starts becomes that one's child.

A scope follows the context: into tasks, and into the threads that frameworks run tools on.
"""

from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .runs import Run

_current = ContextVar["Scope | None"]("loopwarden_scope", default=None)


class Scope:
    """One of a run's tool calls, or its `with` block. Without a `run`, the outer scope applies."""

    def __init__(self, run: "Run | None") -> None:
        self.run, self.outer = run, _innermost_open()
        _current.set(self)

    def leave(self) -> None:
        """Tasks that began inside stay in it. A generator may leave from another context."""
        if _current.get() is self:
            _current.set(self.outer)


@contextmanager
def inside(run: "Run | None") -> Generator[Scope]:
    token = _current.set(_current.get())
    try:
        yield Scope(run)
    finally:
        _current.reset(token)


def enclosing_run() -> "Run | None":
    scope = _innermost_open()
    return scope and scope.run


def _innermost_open() -> Scope | None:
    scope = _current.get()
    while scope and not (scope.run and scope.run.family.takes_children):
        scope = scope.outer
    return scope

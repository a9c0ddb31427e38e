"""A forked child inherits objects, but not the threads that serve them or hold their locks."""

import os
import weakref
from collections.abc import Callable
from types import MethodType
from typing import Any, cast

_resets = weakref.WeakKeyDictionary[object, Callable[[Any], None]]()
_inherited: list[object] = []


def reset_after_fork(method: Callable[[], None]) -> None:
    """Call a method in every forked child, for as long as its object lives. The oldest is first."""
    bound = cast(MethodType, method)
    _resets[bound.__self__] = bound.__func__


def keep_inherited(thing: object) -> None:
    """Spare it from garbage collection, which would close connections that the parent uses."""
    _inherited.append(thing)


def _after_fork_in_child() -> None:
    for owner, reset in [*_resets.items()]:
        reset(owner)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)

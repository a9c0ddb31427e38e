"""The calls of one CLI session that have had their hook before, and none after.

Codex and Gemini CLI send no hook for a call that they reject, so it shows only as an attempt that
never gets a result. Time cannot tell it from a slow call, or from one that waits for approval.
An attempt is therefore *over* only when the CLI does something that it would not do while the call
runs: it ends the step, makes the same call again, or starts a call that it runs alone.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from cachetools import FIFOCache

# `alone`: no other call runs beside it. `detached`: it may go on after the model's turn has ended.
Concurrency = Literal["alone", "parallel", "detached"]

_BATCH_SECONDS = 0.25  # calls that begin so close together may have been asked for together
_MOST_COPIES = 5  # of one call in such a batch; more are a fast loop
MOST_OPEN = 256


@dataclass(eq=False, kw_only=True)
class Attempt:
    agent_id: str | None
    call_id: str | None
    tool: str
    args: Any
    key: int  # equal for equal tools and arguments
    mark: int | None  # equal for all hooks of this call, if the CLI gives it an id
    size: int  # of the arguments, in bytes
    began: float
    concurrency: Concurrency = "parallel"
    is_retry: bool = False  # of an equal call that got no result


class Attempts:
    def __init__(self) -> None:
        self._open: list[Attempt] = []
        self._overdue = FIFOCache[int, int](MOST_OPEN)  # by key, how many were taken to be over

    def __iter__(self) -> Iterator[Attempt]:
        return iter(self._open)

    def begin(self, new: Attempt, copies_at_once: int) -> list[Attempt]:
        """Returns the attempts that it shows to be over.

        The latest `copies_at_once` equal calls, this one included, are taken to be still running.
        """
        own = [each for each in self._open if each.agent_id == new.agent_id]
        copies = [each for each in own if each.key == new.key]
        if new.concurrency != "alone":
            in_its_batch = 1 + sum(_in_one_batch(each, new) for each in copies)
            copies_at_once = max(copies_at_once, min(in_its_batch, _MOST_COPIES))
        retried = [*copies, new][:-copies_at_once]
        new.is_retry = bool(retried)
        self._open.append(new)
        over = {*retried, *self._open[:-MOST_OPEN]}
        over.update(each for each in own if _cannot_overlap(each, new))
        return self.give_up(lambda each: each in over)

    def give_up(self, is_over: Callable[[Attempt], bool]) -> list[Attempt]:
        """Remove and return the attempts that will get no result, the oldest first."""
        over = [each for each in self._open if is_over(each)]
        for each in over:
            self._open.remove(each)
            self._overdue[each.key] = self._overdue.get(each.key, 0) + 1
        return over

    def finish(self, is_it: Callable[[Attempt], bool]) -> Attempt | None:
        """Remove and return the latest such attempt, which has its result."""
        found = next(filter(is_it, reversed(self._open)), None)
        if found:
            self._open.remove(found)
        return found

    def is_overdue(self, key: int) -> bool:
        """Whether such a call was given up, and so its result may yet come."""
        return self._overdue.get(key, 0) > 0

    def take_overdue(self, key: int) -> bool:
        """The same, when that result has come."""
        if is_overdue := self.is_overdue(key):
            self._overdue[key] -= 1
        return is_overdue


def _in_one_batch(earlier: Attempt, later: Attempt) -> bool:
    return later.began - earlier.began < _BATCH_SECONDS


def _cannot_overlap(earlier: Attempt, later: Attempt) -> bool:
    if earlier.concurrency == "detached" or _in_one_batch(earlier, later):
        return False
    return "alone" in (earlier.concurrency, later.concurrency)

"""Sharing one event loop between judging, long jobs and the group's heartbeats."""

import asyncio
import signal
from collections.abc import Generator
from contextlib import contextmanager
from time import perf_counter

_SHORTEST_TURN, _LONGEST_TURN = 0.001, 0.05


class Pacer:
    """Makes a long job yield the event loop now and then.

    After each pause, the job may run for as long as the other tasks took, within limits.
    """

    def __init__(self) -> None:
        self._until = perf_counter() + _SHORTEST_TURN

    async def yield_if_due(self) -> None:
        if (paused := perf_counter()) > self._until:
            for _ in range(4):  # a record needs several passes of the loop to get anywhere
                await asyncio.sleep(0)
            now = perf_counter()
            self._until = now + min(max(now - paused, _SHORTEST_TURN), _LONGEST_TURN)


@contextmanager
def cpu_limit(seconds: float) -> Generator[None]:
    """Raise TimeoutError inside the block each time it has computed for another `seconds`."""

    def interrupt(*_: object) -> None:
        raise TimeoutError(f"gave up after {seconds:g} s of processor time")

    signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)

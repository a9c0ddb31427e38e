"""Sharing one event loop between judging, long jobs and the group's heartbeats."""

import asyncio
import signal
from time import perf_counter
from typing import Self

_SHORTEST_TURN, _LONGEST_TURN = 0.001, 0.05
_BEATS = 10  # of the timer, within one limit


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


class CpuLimit:
    """Raises TimeoutError inside its block when one piece of work has computed for `seconds`.

    Call `restart` before each piece. That makes no system call, so it suits a hot loop.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds, self._beats = seconds, 0

    def restart(self) -> None:
        self._beats = 0

    def __enter__(self) -> Self:
        beat = self._seconds / _BEATS
        signal.signal(signal.SIGVTALRM, self._beat)
        signal.setitimer(signal.ITIMER_VIRTUAL, beat, beat)
        return self

    def __exit__(self, *error: object) -> None:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    def _beat(self, *_: object) -> None:
        self._beats += 1
        if self._beats > _BEATS:
            self.restart()
            raise TimeoutError(f"gave up after {self._seconds:g} s of processor time")

"""Policy changes that would have spared a stop, worked out in a child process, one at a time."""

import asyncio
import logging
import sys
import time
from asyncio.subprocess import PIPE
from contextlib import suppress
from typing import Any

import msgspec

from ...client.connection import Connection
from ...history.sparing import StoppedRun

log = logging.getLogger(__name__)

Answer = dict[str, Any]

KEPT = 32  # answers, including those still to be worked out
FRESH_SECONDS = 300.0  # after which an answer is worked out again, with the runs and reviews since
TIMEOUT_SECONDS = 300.0
_COMMAND = (sys.executable, "-P", "-m", "loopwarden.history.sparing")  # -P: not the current folder


class Suggestions:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._turn = asyncio.Lock()
        # Each gives its answer and when that expires. The one asked for longest ago is first.
        self._jobs: dict[tuple[str, bytes], asyncio.Task[tuple[Answer, float]]] = {}
        self._unfinished: set[asyncio.Task[Any]] = set()

    def get(self, stop: StoppedRun, policy: dict[str, Any]) -> Answer:
        """The answer, or that it is being worked out. `policy` is a `Policy.document`.

        It never blocks, and must be called in the event loop. A failure is given once, and the
        next call tries again.
        """
        key = stop.decision_id, msgspec.json.encode(policy)
        job = self._jobs.pop(key, None)
        if job and job.done():
            answer, expires_at = job.result()
            if answer["state"] == "failed":
                return answer
            if time.monotonic() < expires_at:
                self._jobs[key] = job
                return answer
            job = None
        self._jobs[key] = job or self._start(stop, policy)
        if len(self._jobs) > KEPT:
            self._jobs.pop(next(iter(self._jobs))).cancel()
        return {"state": "working"}

    async def close(self) -> None:
        """End the child process, and drop the work that is waiting."""
        self._jobs.clear()
        for job in self._unfinished:
            job.cancel()
        await asyncio.gather(*self._unfinished, return_exceptions=True)

    def _start(
        self, stop: StoppedRun, policy: dict[str, Any]
    ) -> asyncio.Task[tuple[Answer, float]]:
        job = asyncio.create_task(self._work(msgspec.json.encode((self._connection, stop, policy))))
        self._unfinished.add(job)
        job.add_done_callback(self._unfinished.discard)
        return job

    async def _work(self, request: bytes) -> tuple[Answer, float]:
        async with self._turn:
            try:
                answer = await asyncio.wait_for(_ask_child(request), TIMEOUT_SECONDS)
            except TimeoutError:
                answer = _failed(f"the replay did not finish in {TIMEOUT_SECONDS:g} s")
            except OSError as error:
                answer = _failed(f"the replay could not run: {error}")
        return answer, time.monotonic() + FRESH_SECONDS


async def _ask_child(request: bytes) -> Answer:
    """The request holds the login to Kafka, so it goes through a pipe and not in the arguments."""
    child = await asyncio.create_subprocess_exec(
        *_COMMAND, stdin=PIPE, stdout=PIPE, stderr=PIPE, start_new_session=True
    )
    assert child.stdin and child.stdout and child.stderr
    try:
        child.stdin.write(request + b"\n")  # it stays open: the child ends when it is closed
        output, errors = await asyncio.gather(child.stdout.read(), child.stderr.read())
        status = await child.wait()
    finally:
        with suppress(ProcessLookupError):
            child.kill()
        await child.wait()
    if status == 0:
        return msgspec.json.decode(output)
    log.error("A replay ended with status %d: %s", status, errors[-4000:].decode(errors="replace"))
    return _failed(f"the replay ended with status {status}; see the fleet app's log")


def _failed(error: str) -> Answer:
    return {"state": "failed", "error": error}

"""Carries out a stop, and confirms it with `session_end` once the run has really ended."""

import asyncio
import os
import signal
import subprocess
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, Self, TypeVar

from ..schemas.decisions import Decision
from ..schemas.errors import LoopwardenError
from ..schemas.events import SessionEnd
from .emitter import BaseEmitter
from .subscriber import Subscriber

T = TypeVar("T")
Process = subprocess.Popen[Any] | asyncio.subprocess.Process | int

_AFTER_SIGKILL_SECONDS = 2.0


class SessionStopped(LoopwardenError):
    """A run was ended because of `decision`."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision)
        self.decision = decision

    def __str__(self) -> str:
        return f"{self.decision.session_id} was stopped: {self.decision.reason}"


class KillSwitch:
    """Kills a task or a process when its session is stopped.

    `since` is when the run began by this machine's clock, by default now. A decision about earlier
    events belongs to an earlier run with the same id, and kills nothing unless it is an operator's.
    """

    def __init__(self, subscriber: Subscriber, emitter: BaseEmitter) -> None:
        self._subscriber, self._emitter = subscriber, emitter
        self._processes: dict[Callable[[], None], Process] = {}
        self._killing: list[threading.Thread] = []
        self._lock = threading.Lock()

    def task(self, session_id: str, task: asyncio.Future[Any], since: float | None = None) -> None:
        """Cancel the task if the session is stopped."""
        self._tie(session_id, task, since)

    async def run(self, session_id: str, agent: Awaitable[T], since: float | None = None) -> T:
        """The agent's result. If the session is stopped, cancel it and raise SessionStopped."""
        task = asyncio.ensure_future(agent)
        kills = self._tie(session_id, task, since)
        try:
            return await task
        except asyncio.CancelledError:
            caller = asyncio.current_task()
            if not kills or (caller and caller.cancelling()):
                raise
            raise SessionStopped(kills[0]) from None

    def process(
        self, session_id: str, process: Process, grace: float = 5.0, since: float | None = None
    ) -> Callable[[], None]:
        """End the process's group if the session is stopped. Returns a function to undo this."""
        _group_of(process)

        def end(decision: Decision) -> None:
            if end_process_group(process, grace):
                self._confirm(decision)

        def on_kill(decision: Decision) -> None:
            thread = threading.Thread(
                target=end, args=[decision], name="loopwarden-kill", daemon=False
            )
            with self._lock:
                self._killing = [*filter(threading.Thread.is_alive, self._killing), thread]
                thread.start()

        self._untie_ended_processes()
        untie = self._subscriber.watch(session_id, on_kill, since)
        self._processes[untie] = process
        return untie

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """Wait for the processes that are being ended, so that each kill is confirmed."""
        with self._lock:
            killing = self._killing
        for thread in killing:
            thread.join()

    def _untie_ended_processes(self) -> None:
        for untie, process in self._processes.copy().items():
            if _has_exited(process) and not _is_alive(process):
                self._processes.pop(untie, None)
                untie()

    def _tie(
        self, session_id: str, task: asyncio.Future[Any], since: float | None
    ) -> list[Decision]:
        kills: list[Decision] = []

        def cancel(decision: Decision) -> None:
            if task.cancel():
                kills.append(decision)

        def on_end(_: object) -> None:  # runs before the task's awaiter can reuse the id
            untie()
            if kills:
                self._confirm(kills[0])

        untie = self._subscriber.watch(session_id, partial(_on_loop_of, task, cancel), since)
        task.add_done_callback(on_end)
        return kills

    def _confirm(self, kill: Decision) -> None:
        """It names the run, so that it cannot end the next one. An operator's stop is for any."""
        self._subscriber.forget(kill.session_id)
        run_id = None if kill.until_pardoned else kill.run_id
        self._emitter.emit(SessionEnd(session_id=kill.session_id, outcome="stopped", run_id=run_id))


def cancel_task(task: asyncio.Future[Any], then: Callable[[], object] = lambda: None) -> None:
    """Cancel a task from any thread, and call `then` when it has ended; not if it already had."""

    def cancel() -> None:
        if task.cancel():
            task.add_done_callback(lambda _: then())

    _on_loop_of(task, cancel)


def end_process_group(process: Process, grace: float = 5.0) -> bool:
    """End a process and all that it started: SIGTERM, and after `grace` seconds SIGKILL.

    The process must lead its group, as it does if started with `start_new_session=True`.
    False if the group had already ended.
    """
    if not _is_alive(process):
        return False
    group = _group_of(process)
    # What is left after SIGKILL is a zombie, which its parent has yet to reap.
    for number, seconds in ((signal.SIGTERM, grace), (signal.SIGKILL, _AFTER_SIGKILL_SECONDS)):
        deadline = time.monotonic() + seconds
        with suppress(ProcessLookupError):
            os.killpg(group, number)
        while time.monotonic() < deadline and _is_alive(process):
            time.sleep(0.02)
        if not _is_alive(process):
            break
    return True


def _on_loop_of(task: asyncio.Future[Any], function: Callable[..., None], *args: object) -> None:
    with suppress(RuntimeError):  # the loop has been closed
        task.get_loop().call_soon_threadsafe(function, *args)


def _group_of(process: Process) -> int:
    pid = _pid(process)
    if pid <= 1 or pid == os.getpgrp() or _current_group(pid) not in (pid, None):
        raise LoopwardenError(
            f"the process {pid} does not lead a group of its own, so others would end with it; "
            "start it with start_new_session=True"
        )
    return pid


def _is_alive(process: Process) -> bool:
    """Whether anything is left in its group, which may outlive the process itself."""
    if isinstance(process, subprocess.Popen):
        process.poll()
    if _has_exited(process) and _current_group(_pid(process)) is not None:
        return False  # its number has been given to another process
    try:
        os.killpg(_group_of(process), 0)
    except ProcessLookupError:
        return False
    return True


def _has_exited(process: Process) -> bool:
    return not isinstance(process, int) and process.returncode is not None


def _pid(process: Process) -> int:
    return process if isinstance(process, int) else process.pid


def _current_group(pid: int) -> int | None:
    try:
        return os.getpgid(pid)
    except ProcessLookupError:
        return None

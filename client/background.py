"""An event loop on a thread of its own, so that the agent never waits for the network."""

import asyncio
import codecs
import logging
import os
import socket
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")
Main = Callable[[], Coroutine[Any, Any, None]]

# The first DNS look-up would import this codec. A fork during that import would leave the child
# with a half-imported module, so import it now.
codecs.lookup("idna")

_thread = threading.local()
_lookups = threading.Lock()


class Background:
    """Runs `main` until it returns or is stopped. It does not keep the process alive."""

    def __init__(self, name: str, main: Main, *, outlives_executors: bool = False) -> None:
        self.loop = _InlineLoop() if outlives_executors else _Loop()
        self._task = self.loop.create_task(main())
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self, timeout: float) -> None:
        """Cancel `main`, and wait up to `timeout` seconds for it to clean up."""
        with suppress(RuntimeError):  # it has ended already
            self.loop.call_soon_threadsafe(self._task.cancel)
        if self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join(timeout)

    def _run(self) -> None:
        _thread.is_ours = True
        with asyncio.Runner(loop_factory=lambda: self.loop), suppress(asyncio.CancelledError):
            self.loop.run_until_complete(self._task)


def silence_in_background(library: str) -> None:
    """Drop the library's log records from our background threads only. Import it first."""
    for name in [*logging.root.manager.loggerDict]:
        if name.partition(".")[0] == library:
            logging.getLogger(name).addFilter(lambda _: not hasattr(_thread, "is_ours"))


async def in_daemon_thread(function: Callable[..., T], *args: Any) -> T:
    """Unlike `asyncio.to_thread`, this lets the process exit while the function is blocked."""
    result = Future[T]()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(function(*args))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, name=threading.current_thread().name, daemon=True).start()
    return await asyncio.wrap_future(result)


def look_up(function: Callable[..., T], *args: Any) -> T:
    """Call a function that may do a DNS look-up. A fork waits for it."""
    with _lookups:
        return function(*args)


class _Loop(asyncio.SelectorEventLoop):
    async def getaddrinfo(self, host: Any, port: Any, **options: Any) -> Any:
        return await in_daemon_thread(look_up, lambda: socket.getaddrinfo(host, port, **options))


class _InlineLoop(asyncio.SelectorEventLoop):
    """Does DNS look-ups inline, since Python shuts its thread pools before exit handlers run."""

    def run_in_executor(
        self, executor: Any, func: Callable[..., Any], *args: Any
    ) -> asyncio.Future[Any]:
        future = self.create_future()
        try:
            future.set_result(look_up(func, *args))
        except Exception as error:
            future.set_exception(error)
        return future


def _before_fork() -> None:
    """A child forked during a look-up inherits the resolver's lock, and waits for it for ever."""
    _thread.holds_lookups = _lookups.acquire(timeout=1)


def _after_fork_in_parent() -> None:
    if _thread.holds_lookups:
        _lookups.release()


def _after_fork_in_child() -> None:
    global _lookups
    _lookups = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )

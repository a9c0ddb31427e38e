"""Gives buffered events their last chance to be sent, when a process exits or is terminated.

`multiprocessing` ends a child with SIGTERM in ordinary use: on leaving `with Pool()`, and for a
daemon when its parent exits. So in such a child, and only if SIGTERM has no handler, one is
installed. It sends what is left, and then lets the signal end the process.
"""

import ctypes
import multiprocessing
import os
import signal
import socket
import threading
import time
import weakref
from multiprocessing.process import BaseProcess
from multiprocessing.util import Finalize
from typing import Protocol

_MAIN_THREAD_SECONDS = 1.0  # that it gets to act on SIGTERM, once the events are dealt with


class Buffer(Protocol):
    def close(self, timeout: float | None, since: float) -> None: ...


_buffers = weakref.WeakSet[Buffer]()
_prepared: BaseProcess | None = None
_wakeup: tuple[socket.socket, socket.socket] | None = None


def close_at_shutdown(buffer: Buffer) -> None:
    """Call it with each event. It is quick, and a child loses what it set up while starting."""
    global _prepared
    if buffer not in _buffers:
        _buffers.add(buffer)
    if _prepared is not (process := multiprocessing.current_process()):
        _prepared = process
        Finalize(None, _close_all, exitpriority=0)  # unlike atexit, it runs in children too
        if os.name == "posix" and multiprocessing.parent_process():
            # Only the main thread may set a handler, and this has it do so at its next step.
            ctypes.pythonapi.Py_AddPendingCall(_catch_sigterm, None)


def _close_all() -> None:
    began = time.monotonic()  # they send at the same time, so their timeouts do not add up
    for buffer in [*_buffers]:
        buffer.close(None, since=began)


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
def _catch_sigterm(_: object) -> int:
    if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _on_sigterm)
        _start_watchdog()
    return 0


def _is_caught() -> bool:
    return signal.getsignal(signal.SIGTERM) is _on_sigterm


def _on_sigterm(*_: object) -> None:
    if _is_caught():  # and not called by a later handler, which is then the one to decide
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        try:
            _close_all()
        finally:
            os.kill(os.getpid(), signal.SIGTERM)


def _start_watchdog() -> None:
    """A handler does not run while the main thread is in native code, so a thread listens too."""
    global _wakeup
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    if (theirs := signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)) == -1:
        _wakeup = reader, writer
        threading.Thread(target=_watch, args=[reader], name="loopwarden-exit", daemon=True).start()
    else:
        signal.set_wakeup_fd(theirs)
        reader.close()
        writer.close()


def _watch(signals: socket.socket) -> None:
    signals.setblocking(True)  # whatever the default timeout
    while numbers := signals.recv(64):
        if signal.SIGTERM in numbers and _is_caught():
            try:
                _close_all()
                time.sleep(_MAIN_THREAD_SECONDS)
            finally:
                os.kill(os.getpid(), signal.SIGKILL)


def _after_fork_in_child() -> None:
    """Undo it all, or a signal to the child would wake the parent's watchdog."""
    global _prepared, _wakeup
    _prepared = None
    _buffers.clear()
    if _is_caught():
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if _wakeup:
        if (theirs := signal.set_wakeup_fd(-1)) != _wakeup[1].fileno():
            signal.set_wakeup_fd(theirs)
        _wakeup = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)

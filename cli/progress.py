"""Progress on standard error, for work that turns out to take long."""

import sys
import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager

from .terminal import err

_QUIET_SECONDS = 2.0
_SECONDS_BETWEEN_REDRAWS = 0.25
_SECONDS_BETWEEN_LINES = 5.0
_ERASE = "\x1b[K"


@contextmanager
def progress(measure: Callable[[], tuple[int, int, int]], unit: str) -> Generator[None]:
    """`measure` gives the work done, the work in all (0 if unknown) and a count of `unit`.

    It is called from another thread, so the work itself pays nothing.
    """
    finished = threading.Event()
    # Results on the same screen would be written over a redrawn line.
    redraw = err.is_terminal and not sys.stdout.isatty()

    def show() -> None:
        wait, shown = _QUIET_SECONDS, 0
        while not finished.wait(wait):
            done, total, count = measure()
            if count != shown:
                line = f"{unit.capitalize()} read: {count:,}" + (
                    f" ({min(done / total, 1):.0%})" if total else ""
                )
                sys.stderr.write(f"{_ERASE}{line}\r" if redraw else f"{line}\n")
            wait, shown = _SECONDS_BETWEEN_REDRAWS if redraw else _SECONDS_BETWEEN_LINES, count
        if redraw and shown:
            sys.stderr.write(_ERASE)

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()

"""A lock between processes, held on a file. The system releases it if its holder dies.

This is a plain `flock`. The filelock library would install an audit hook in the process, which
for `Loop` is the user's own.
"""

import fcntl
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def file_lock(path: Path, *, wait: bool) -> Generator[None]:
    """Exclude other processes and threads. Unless it may `wait`, it raises `BlockingIOError`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # after a mere close, a forked child would keep it

"""Answers one request in a process of its own, for the fleet app.

The request is one line of JSON on standard input, and the answer is JSON on standard output. The
process ends when its input is closed, as it is however its parent ends.
"""

import os
import sys
from threading import Thread
from typing import Any

import msgspec

from ...client.connection import Connection
from ...schemas.errors import LoopwardenError
from ...schemas.policy import Policy, Table
from .from_topic import suggest
from .stopped_run import StoppedRun


def main() -> None:
    request = sys.stdin.buffer.readline()
    Thread(target=_exit_with_parent, daemon=True).start()
    os.nice(10)
    connection, stop, policy = msgspec.json.decode(
        request, type=tuple[Connection, StoppedRun, Table]
    )
    answer: dict[str, Any]
    try:
        answer = {"state": "done", **suggest(connection, stop, Policy(policy))}
    except (LoopwardenError, TimeoutError) as error:
        answer = {"state": "failed", "error": str(error) or f"{connection.place} did not answer"}
    sys.stdout.buffer.write(msgspec.json.encode(answer))


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    main()

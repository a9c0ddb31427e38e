"""For tests of commands that start a Kafka of their own."""

import re
import socket
from contextlib import suppress

import psutil

from tests.support.kafka import eventually


def said(process, pattern, seconds=180):
    """The match of `pattern` in a running process's standard error, once it is there."""

    def match():
        assert process.poll() is None, process.err()
        return re.search(pattern, process.err())

    return eventually(match, seconds)


def family(process):
    return psutil.Process(process.pid).children(recursive=True)


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def taken_port():
    """A listening socket, and its port."""
    server = socket.create_server(("127.0.0.1", 0))
    return server, server.getsockname()[1]

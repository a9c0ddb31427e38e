"""Runs a program that would call home in a network namespace that has only loopback.

The ports that it may reach are opened inside the namespace, and handed out to the test, which
relays each connection to the same port of its own loopback. Run as a script, this is the inside.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from functools import cache
from threading import Thread

HOST = "127.0.0.1"
UNSHARE = ("unshare", "--map-root-user", "--net")


@cache
def can_isolate():
    has_programs = shutil.which("unshare") and shutil.which("ip")
    return has_programs and subprocess.run([*UNSHARE, "true"], capture_output=True).returncode == 0


def run_isolated(command, ports, seconds=240, **options):
    """Like `subprocess.run`, with no input and with the output captured as text."""
    with ExitStack() as stack:
        outside, inside = map(stack.enter_context, socket.socketpair())
        arguments = [shutil.which("ip"), str(inside.fileno()), ",".join(map(str, ports)), *command]
        process = subprocess.Popen(
            [*UNSHARE, sys.executable, "-I", __file__, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            pass_fds=[inside.fileno()],
            start_new_session=True,
            **options,
        )
        stack.enter_context(process)
        stack.callback(_end_group, process)
        inside.close()
        for descriptor in socket.recv_fds(outside, 1, len(ports))[1]:
            listener = stack.enter_context(socket.socket(fileno=descriptor))
            stack.callback(listener.shutdown, socket.SHUT_RDWR)
            Thread(target=_accept, args=[listener], daemon=True).start()
        out, err = process.communicate(timeout=seconds)
        return subprocess.CompletedProcess(command, process.returncode, out, err)


def _end_group(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def _accept(listener):
    with suppress(OSError):
        while True:
            Thread(target=_relay, args=[listener.accept()[0]], daemon=True).start()


def _relay(client):
    with client, suppress(OSError), socket.create_connection(client.getsockname()) as server:
        Thread(target=_copy, args=[client, server], daemon=True).start()
        _copy(server, client)


def _copy(source, target):
    with suppress(OSError):
        while data := source.recv(2**16):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


def _inside(ip, channel, ports, *command):
    subprocess.run([ip, "link", "set", "lo", "up"], check=True)
    listeners = [socket.create_server((HOST, int(port))) for port in ports.split(",")]
    with socket.socket(fileno=int(channel)) as outside:
        socket.send_fds(outside, [b"."], [each.fileno() for each in listeners])
    os.execv(command[0], command)


if __name__ == "__main__":
    _inside(*sys.argv[1:])

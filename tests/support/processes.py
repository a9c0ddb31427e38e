"""The `loopwarden` command, as a process of its own."""

import os
import signal
import subprocess
import sys

COMMAND = (sys.executable, "-m", "loopwarden.cli")


def environment(connection=None):
    """Ours, with no Loopwarden settings but those of `connection`."""
    env = {k: v for k, v in os.environ.items() if not k.startswith("LOOPWARDEN_")}
    if connection:
        env |= {"LOOPWARDEN_BROKER": connection.broker, "LOOPWARDEN_PREFIX": connection.prefix}
    return env


class Process(subprocess.Popen):
    """Its output goes to files, so it never blocks on a full pipe."""

    def __init__(self, arguments, log, **options):
        self._out, self._err = log.with_suffix(".out"), log.with_suffix(".err")
        with self._out.open("wb") as out, self._err.open("wb") as err:
            usual = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
            super().__init__([*COMMAND, *map(str, arguments)], **usual | options)

    def out(self):
        return self._out.read_text(errors="replace")

    def err(self):
        return self._err.read_text(errors="replace")

    def stop(self, how=signal.SIGTERM, seconds=60):
        """Send a signal, and return the exit code."""
        self.send_signal(how)
        return self.wait(seconds)

    def end(self):
        self.kill()
        self.wait()

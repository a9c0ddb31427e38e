"""Runs a shell example of the manual."""

import os
import subprocess
import sysconfig

from tests.support.processes import environment


def run_shell(code, cwd):
    """What it printed. Its last command must succeed."""
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    env = environment() | {"PATH": path}
    done = subprocess.run(["sh", "-c", code], cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout

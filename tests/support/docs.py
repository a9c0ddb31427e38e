"""The code blocks of a page of the manual, so that tests can run them."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.processes import environment

ROOT = Path(__file__).parents[2]
_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def code_blocks(page, language=None):
    """The fenced blocks of a page, in order. `page` is relative to the repository."""
    found = _FENCED.findall((ROOT / page).read_text("utf-8"))
    return [code for name, code in found if language in (None, name)]


def block_with(page, text):
    """The one block of a page that contains `text`."""
    found = [code for code in code_blocks(page) if text in code]
    assert len(found) == 1, f"{len(found)} blocks of {page} contain {text!r}"
    return found[0]


def env_for(connection):
    if connection.url:
        return environment() | {"LOOPWARDEN_URL": connection.url}
    return os.environ | {
        "LOOPWARDEN_BROKER": connection.broker,
        "LOOPWARDEN_PREFIX": connection.prefix,
    }


def run_children(program, method, connection, timeout=240):
    """Run a program of children.py, and return the words that it printed."""
    arguments = ["-P", ROOT / "tests/support/children.py", program, method]
    return _run(arguments, env_for(connection), None, timeout).split()


def run_python(code, env=None, cwd=None, timeout=120):
    """Run code in a process of its own, and return what it printed."""
    return _run(["-c", code], env, cwd, timeout)


def _run(arguments, env, cwd, timeout):
    done = subprocess.run(
        [sys.executable, *arguments],
        env=env,
        cwd=cwd,
        timeout=timeout,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout

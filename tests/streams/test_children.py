import subprocess
import sys

import psutil
import pytest

from loopwarden.streams.children import Child
from tests.support.kafka import eventually
from tests.support.local import alive, family

STUBBORN = ["/bin/sh", "-c", "trap '' TERM; sleep 600 & echo ready; wait"]


def test_children_and_theirs_end_when_the_parent_is_killed(tmp_path):
    log = tmp_path / "child.log"
    code = (
        "import pathlib, time; from loopwarden.streams.children import Child; "
        f"child = Child({STUBBORN!r}, pathlib.Path({str(log)!r})); time.sleep(600)"
    )
    with subprocess.Popen([sys.executable, "-c", code]) as parent:
        try:
            eventually(lambda: log.exists() and "ready" in log.read_text())
            descendants = family(parent)
        finally:
            parent.kill()
    assert len(descendants) == 3  # the watchdog, the shell and its sleep
    eventually(lambda: not alive(descendants))


def test_a_child_that_ignores_sigterm_is_killed(tmp_path):
    before = set(family(psutil.Process()))
    child = Child(STUBBORN, tmp_path / "child.log")
    eventually(lambda: "ready" in child.log_tail())
    started = set(family(psutil.Process())) - before
    child.stop(timeout=0.1)
    assert not child.running
    eventually(lambda: not alive(started))


def test_a_command_that_cannot_start_leaves_no_watchdog(tmp_path):
    before = set(family(psutil.Process()))
    with pytest.raises(FileNotFoundError):
        Child([str(tmp_path / "missing")], tmp_path / "child.log")
    assert set(family(psutil.Process())) <= before


def test_the_log_tail_is_text_and_the_previous_log_is_kept(tmp_path):
    log = tmp_path / "child.log"
    assert Child(["/bin/sh", "-c", "echo first; exit 3"], log).wait() == 3
    child = Child(["printf", r"\033[2Jbroken\n\tat some.Frame\n"], log)
    child.wait()
    assert child.log_tail().endswith("broken")
    assert "\x1b" not in child.log_tail()
    assert (tmp_path / "child.previous.log").read_text() == "first\n"

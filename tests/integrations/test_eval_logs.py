"""Logs that Inspect and mini-swe-agent write themselves."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from loopwarden.history.readers import Reading
from loopwarden.schemas import ModelTurn, ToolCall
from tests.integrations.isolation import UNSHARE, can_isolate
from tests.support.transcripts import outline


def written_by(package, script, option, folder):
    """The events of each session."""
    if not (find_spec(package) and can_isolate()):
        pytest.skip(f"needs the package {package}, and a network namespace")
    command = [sys.executable, Path(__file__).parent / "evals" / script, folder / "logs", option]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    done = subprocess.run([*UNSHARE, *command], env=env, cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stderr
    reading, sessions = Reading([folder / "logs"], model_turns=True), {}
    for event in reading:
        sessions.setdefault(event.session_id, []).append(event)
    assert reading.report.errors + reading.report.warnings == []
    return sessions


def of_type(kind, events):
    return [event for event in events if isinstance(event, kind)]


@pytest.mark.parametrize("log_format", ["eval", "json"])
def test_inspect(tmp_path, log_format):
    sessions = written_by("inspect_ai", "run_inspect.py", log_format, tmp_path)
    assert len(sessions) == 10
    assert {name: outline(events) for name, events in sessions.items() if "epoch_2" in name} == {
        "files/crash_epoch_2": "U!.",
        "files/fine_epoch_2": "UTTc.",
        "files/loop_epoch_2": "U" + "Tc" * 9 + ".",
        "files/delegate_epoch_2": "UTcTc.",
        "files/delegate_epoch_2/helper": "Tc" * 9,
    }
    loop = sessions["files/loop_epoch_1"]
    call = of_type(ToolCall, loop)[0]
    assert (call.args, call.output, call.status) == (
        {"path": "long/" * 40},
        "No such file",
        "error",
    )
    assert {turn.total_tokens for turn in of_type(ModelTurn, loop)} == {100}
    assert (loop[-1].outcome, sessions["files/fine_epoch_1"][-1].outcome) == ("failure", "success")


@pytest.mark.parametrize("style", ["text", "tools", "responses"])
def test_mini_swe_agent(tmp_path, style):
    [events] = written_by("minisweagent", "run_mini.py", style, tmp_path).values()
    assert [call.status for call in of_type(ToolCall, events)] == ["ok", *["error"] * 6, None]
    turns = [(turn.total_tokens, turn.cost_usd) for turn in of_type(ModelTurn, events)]
    assert turns == [(100, pytest.approx(0.000325))] * 9

"""A file whose calls or results are lost says so, and a whole one does not."""

import json

import pytest
from click.testing import CliRunner

from loopwarden.cli.main import main
from tests.support.data import DATA, needs
from tests.support.transcripts import FIXTURES, calls, read, write_lines


def call(call_id):
    return {"role": "assistant", "tool_calls": [{"id": call_id, "function": {"name": "ls"}}]}


def result(call_id):
    return {"role": "tool", "tool_call_id": call_id, "content": "a.py"}


WHOLE = [call("a"), result("a"), call("b"), result("b")]
ODD_BLOCK = {"role": "assistant", "content": [{"type": "step", "data": {"toolName": "ls"}}]}


@pytest.mark.parametrize(
    ("messages", "line", "loss"),
    [
        ([*WHOLE, result("c")], ":5", "result with no call (1)"),
        ([*WHOLE, ODD_BLOCK], ":5", "block of the unknown kind 'step' (1)"),
        ([*map(call, "abc")], "", "no call has a result"),
    ],
)
def test_a_loss_is_one_warning_with_its_place(tmp_path, messages, line, loss):
    _, report = read(path := write_lines(tmp_path / "m", messages))
    [warning] = report.warnings
    assert warning.startswith(f"{path}{line}: only partly understood") and loss in warning
    assert (report.errors, report.partly_understood) == ([], [str(path)])


def test_to_lose_more_than_is_read_is_an_error(tmp_path):
    _, report = read(write_lines(tmp_path / "m", [*WHOLE, *map(result, "cde")]))
    [error] = report.errors
    assert "2 calls read: result with no call (3)" in error


@pytest.mark.parametrize(
    "messages",
    [
        [*WHOLE, call("c")],
        [*WHOLE, result("b")],
        [call("a"), {"role": "user", "content": "Stop"}, call("b"), result("b")],
        [*WHOLE, {"role": "assistant", "content": [{"type": "audio", "data": "UklG"}]}],
    ],
    ids=["still running", "answered twice", "interrupted", "a block that is no call"],
)
def test_these_lose_nothing(tmp_path, messages):
    assert calls(write_lines(tmp_path / "m", messages))


def test_nor_do_the_fixtures():
    assert read(FIXTURES)[1].partly_understood == []


@needs("transcripts")
def test_of_the_recorded_transcripts_only_one_that_was_trimmed_is_named():
    trimmed = DATA / "transcripts" / "openhands" / "v1-events.jsonl"  # a result has lost its call
    assert read(DATA / "transcripts")[1].partly_understood == [str(trimmed)]


@pytest.mark.parametrize(("lost", "status"), [("c", 0), ("cde", 1)])
@pytest.mark.parametrize("command", ["replay", "replay --json", "convert", "patterns"])
def test_commands_say_so(tmp_path, monkeypatch, command, lost, status):
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "m", [*WHOLE, *map(result, lost)])
    done = CliRunner().invoke(main, [*command.split(), "m"])
    assert done.exit_code == status and "1 file only partly understood: m" in done.stderr


def test_the_figures_of_tune_name_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "m", [*WHOLE, result("c")])
    run = [{"tool": "ls"}, {"type": "session_end", "outcome": "success"}]
    failed = [{"tool": "ls"}, {"type": "session_end", "outcome": "failure"}]
    events = [e | {"session_id": str(n)} for n in range(200) for e in (run, failed)[n % 2]]
    write_lines(tmp_path / "runs", events)
    done = CliRunner().invoke(main, ["tune", "runs", "m", "--json"])
    assert json.loads(done.stdout)["partly_understood"] == ["m"]


@pytest.mark.parametrize(
    ("said", "answer"),
    [
        ('<tool_call>{"name": "ls"}</tool_call>', "a.py"),
        ("Thought: look\nAction: ls\nAction Input: .", "a.py"),
        ("RUN ls", "Observation: a.py"),
    ],
)
def test_a_chat_with_calls_in_its_text_is_an_error(tmp_path, said, answer):
    chat = [{"role": "assistant", "content": said}, {"role": "user", "content": answer}]
    [error] = read(write_lines(tmp_path / "m", chat * 3))[1].errors
    assert "written as text" in error


def test_a_chat_about_calls_is_a_chat(tmp_path):
    said = "It writes <tool_call> first:\n```\n<tool_call>{}</tool_call>\n```\n```bash\nls\n```"
    assert calls(write_lines(tmp_path / "m", [{"role": "assistant", "content": said}])) == []


@pytest.mark.parametrize(
    ("odd", "loss"),
    [
        ({"type": "robot_step", "call_id": "c"}, "item of the unknown kind 'robot_step'"),
        ({"role": "model", "parts": [{"robotCall": {}}]}, "part of the unknown kind 'robotCall'"),
        ({"role": "user", "content": [{"type": "tool-output"}]}, "block of the unknown kind"),
        ({"step": {"tool_name": "ls"}}, "record of the unknown kind 'step'"),
        ({"messages": [{"by": "bot", "toolName": "ls"}]}, "message of the unknown kind 'by'"),
    ],
)
def test_an_unknown_kind_is_named(tmp_path, odd, loss):
    [warning] = read(write_lines(tmp_path / "m", [*WHOLE, odd]))[1].warnings
    assert loss in warning


HELLO = {"role": "assistant", "content": "Hello"}


@pytest.mark.parametrize(
    "record",
    [
        {"messages": [HELLO], "completion": call("a")},
        {"messages": [HELLO | {"parts": [{"toolInvocation": {"args": {}}}]}]},
        {"info": {"id": "ses_1"}, "messages": [{"items": [{"type": "tool", "state": {}}]}]},
        {"type": "gemini", "content": "", "steps": [{"functionCall": {"args": {}}}]},
    ],
)
def test_calls_of_which_none_was_read_are_an_error_wherever_they_are(tmp_path, record):
    [error] = read(write_lines(tmp_path / "m", [record]))[1].errors
    assert "with 0 calls read: call in a form or place that is not read" in error


def test_tools_that_were_offered_and_not_called_are_no_loss(tmp_path):
    schema = {"properties": {"tool_calls": {"type": "object", "args": {}}}}
    request = {
        "messages": [HELLO | {"tool_calls": [], "function_call": None}],
        "tools": [{"type": "function", "function": {"name": "ls", "parameters": schema}}],
        "tool_choice": {"type": "tool", "name": "ls"},
    }
    assert calls(write_lines(tmp_path / "m", [request])) == []


def test_a_role_that_speaks_of_a_call_is_a_loss(tmp_path):
    _, report = read(path := write_lines(tmp_path / "m", [*WHOLE, {"role": "tool_call"}]))
    assert report.partly_understood == [str(path)]

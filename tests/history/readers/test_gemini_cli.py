"""Gemini CLI's sessions, checkpoints and printed stream."""

import pytest

from loopwarden.history.readers.gemini_output import cleaned_output
from tests.support.transcripts import (
    FIXTURES,
    calls,
    events_with_turns,
    outline,
    read,
    sample,
    turns,
    write_document,
    write_lines,
)

SESSION = sample("gemini-cli.jsonl")
HEADER, CONTEXT, PROMPT, SCHEDULED, FAILED, RESPONSE, _, PASSED = SESSION
CALL = {"functionCall": {"id": "c1", "name": "run_shell_command", "args": {"command": "pytest"}}}
OUTPUT = "Output: FAILED test_café\nExit Code: 1"


@pytest.fixture
def log(tmp_path):
    return lambda *lines: write_lines(tmp_path / "session.jsonl", lines)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Output: a\nBackground PIDs: 7, 8\nProcess Group PGID: 6", ("Output: a", False)),
        (
            "Output: a\nExit Code: 2\nSignal: (none)\nBackground PIDs: (none)",
            ("Output: a\nExit Code: 2\nSignal: (none)", True),
        ),
        ("Output: log\nExit Code: 1\nmore log", ("Output: log\nExit Code: 1\nmore log", False)),
        ('<untrusted_context source="x">\nOutput: a\n</untrusted_context>', ("Output: a", False)),
        ("Command moved to background (PID: 7).", ("Command moved to background.", False)),
    ],
)
def test_a_shells_output_loses_process_ids_and_wrappers(text, expected):
    assert cleaned_output("run_shell_command", text) == expected


def test_a_message_that_is_written_again_counts_once():
    events = events_with_turns(FIXTURES / "gemini-cli.jsonl")
    assert outline(events) == "UTctc"
    turn, call = events[1:3]
    assert (turn.input_tokens, turn.cached_input_tokens, turn.output_tokens) == (90, 80, 10)
    assert (turn.model, call.output) == ("gemini-2.5-pro", OUTPUT)


def test_the_older_single_object_gives_the_same(tmp_path):
    path = write_document(tmp_path / "s.json", HEADER | {"messages": [PROMPT, FAILED, PASSED]})
    assert events_with_turns(path) == events_with_turns(FIXTURES / "gemini-cli.jsonl")


def test_rewinds_patches_and_resuming_take_nothing_away_and_add_nothing(log):
    masked = {"id": "m1", "toolCalls": [{"id": "c1", "result": [{"text": "[masked]"}]}]}
    more = [
        {"$rewindTo": "u1"},
        {"$patch": masked},
        HEADER,
        {"$set": {"messages": [PROMPT, FAILED]}},
    ]
    assert calls(log(*SESSION, *more)) == calls(log(*SESSION))


def test_history_that_is_copied_after_compression_is_not_read_again(log):
    copy = [
        {"id": "k1", "type": "user", "content": [{"text": "The story so far"}]},
        {"id": "k2", "type": "gemini", "content": [CALL]},
        RESPONSE | {"id": "k3"},
    ]
    events = events_with_turns(log(HEADER, PROMPT, FAILED, *copy, PASSED))
    assert outline(events) == "UTctc"


def test_a_result_may_come_only_in_the_next_message_or_never(log):
    assert calls(log(HEADER, SCHEDULED, RESPONSE))[0].output == OUTPUT
    assert calls(log(HEADER, SCHEDULED))[0].output is None


def test_a_cancelled_call_and_a_refused_request_have_failed(log):
    cancelled = PASSED | {"toolCalls": [{"id": "c2", "name": "glob", "status": "cancelled"}]}
    error = {"id": "e", "type": "error", "content": "[API Error: quota]"}
    nudge = {"id": "n", "type": "user", "content": "System: Please continue."}
    events = events_with_turns(log(HEADER, cancelled, nudge, error))
    assert (outline(events), events[1].status) == ("tc!", "error")


def test_calls_that_were_added_to_one_message_keep_their_times(log):
    made = [
        {"id": n, "name": "glob", "timestamp": 1772445605 + s}
        for n, s in zip("abc", (0, 0, 9), strict=True)
    ]
    times = [call.ts - 1772445605 for call in calls(log(HEADER, FAILED | {"toolCalls": made}))]
    assert times == [0, 0, 9]


def test_files_beside_a_response_are_its_output(log):
    [call] = PASSED["toolCalls"]
    call = call | {"result": [*call["result"], {"text": "--- a.py ---"}, {"text": "import os"}]}
    assert calls(log(HEADER, PASSED | {"toolCalls": [call]}))[0].output == "--- a.py ---\nimport os"


def test_a_subagent_has_a_parent_and_no_person(tmp_path):
    header = HEADER | {"sessionId": "kid", "kind": "subagent"}
    write_lines(tmp_path / "chats" / "s1" / "kid.jsonl", [header, PROMPT, FAILED])
    events = events_with_turns(tmp_path)
    assert (outline(events), events[0].session_id, events[0].parent_session_id) == (
        "Tc",
        "kid",
        "s1",
    )


@pytest.mark.parametrize("key", [None, "history", "clientHistory"])
def test_a_checkpoint_is_read(key, tmp_path):
    history = [
        {"role": "user", "parts": [{"text": "This is the Gemini CLI. We are setting up."}]},
        {"role": "user", "parts": PROMPT["content"]},
        *[{"role": "model", "parts": [CALL]}, {"role": "user", "parts": RESPONSE["content"]}] * 2,
    ]
    path = write_document(tmp_path / "checkpoint-a.json", {key: history} if key else history)
    assert outline(events_with_turns(path)) == "Utctc"
    assert [(call.output, call.status) for call in calls(path)] == [(OUTPUT, "error")] * 2


def test_a_message_of_an_unknown_kind_that_may_be_a_call_is_reported(log):
    _, report = read(log(*SESSION, {"id": "x", "type": "tool_group"}))
    assert "tool_group" in report.warnings[0]


def test_the_printed_stream_is_read(log):
    path = log(
        {"type": "init", "timestamp": 1772445600, "session_id": "s1", "model": "gemini-2.5-pro"},
        {"type": "message", "role": "user", "content": "Go"},
        {"type": "tool_use", "tool_name": "read_file", "tool_id": "c", "parameters": {"path": "a"}},
        {"type": "tool_result", "tool_id": "c", "status": "error", "error": {"message": "No file"}},
        *({"type": "message", "role": "assistant", "content": each} for each in ("It is ", "gone")),
        {"type": "result", "stats": {"input_tokens": 180, "total_tokens": 200}},
    )
    assert [(c.args, c.output, c.status) for c in calls(path)] == [
        ({"path": "a"}, "No file", "error")
    ]
    assert [(turn.text, turn.total_tokens) for turn in turns(path)] == [
        ("", 100),
        ("It is gone", 100),
    ]


def test_a_history_may_be_spelled_as_in_python(tmp_path):
    asked = {"role": "model", "parts": [{"function_call": {"name": "ls", "args": {}}}]}
    told = {"role": "user", "parts": [{"function_response": {"response": {"output": "a.py"}}}]}
    [call] = calls(write_document(tmp_path / "chat.json", {"history": [asked, told]}))
    assert (call.tool, call.output) == ("ls", "a.py")

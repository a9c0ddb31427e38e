"""Claude Code's lines that come out of order or from no person, and OpenHands' ACP calls."""

import pytest

from tests.support.transcripts import calls, events_with_turns, outline, read, sample, write_lines

NOTICE = "<task-notification><status>completed</status></task-notification>"


@pytest.fixture
def log(tmp_path):
    return lambda *lines: write_lines(tmp_path / "s.jsonl", lines)


def prompt(text, **more):
    return {"type": "user", "sessionId": "s1", "message": {"content": text}} | more


def queued(text, mode="prompt"):
    attachment = {"type": "queued_command", "prompt": text, "commandMode": mode}
    return {"type": "attachment", "sessionId": "s1", "attachment": attachment}


def acp(call_id, status, **more):
    event = {"kind": "ACPToolCallEvent", "tool_call_id": call_id, "status": status}
    return event | {"title": "Terminal", "tool_kind": "execute"} | more


def test_a_result_before_its_call_is_kept(log):
    lines = sample("claude-code.jsonl")
    expected = calls(log(*lines))
    lines[3], lines[4] = lines[4], lines[3]
    assert calls(log(*lines)) == expected


def test_a_result_whose_call_never_comes_is_reported(log):
    orphan = prompt([{"type": "tool_result", "tool_use_id": "lost", "content": "a"}])
    _, report = read(log(*sample("claude-code.jsonl"), orphan))
    assert "result with no call (1)" in report.warnings[0]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (prompt(NOTICE), ""),
        (prompt(f"<system-reminder>A task ended.</system-reminder>\n{NOTICE}"), ""),
        (prompt('<teammate-message teammate_id="a">Done</teammate-message>'), ""),
        (prompt("Done", origin={"kind": "peer"}), ""),
        (prompt("Wake up", promptSource="system"), ""),
        (queued(NOTICE, "task-notification"), ""),
        (queued("Use uv instead"), "U"),
        (prompt(f"What does {NOTICE} mean?", origin={"kind": "human"}), "U"),
    ],
)
def test_only_a_person_makes_a_user_turn(line, expected, log):
    assert outline(events_with_turns(log(line))) == expected


def test_a_tool_that_the_provider_ran_is_a_call(log):
    content = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "a"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": "found"},
    ]
    [call] = calls(log({"type": "assistant", "message": {"content": content}}))
    assert (call.tool, call.output) == ("web_search", "found")


def test_an_acp_call_is_read_once_with_its_last_arguments(log):
    content = [{"type": "content", "content": {"type": "text", "text": "No file"}}]
    failed = acp(
        "a", "failed", raw_input={"command": "cat x"}, content=content, timestamp=1772445609
    )
    [call] = calls(log(acp("a", "pending", raw_input={}, timestamp=1772445600), failed, failed))
    assert (call.tool, call.args, call.ts) == ("execute", {"command": "cat x"}, 1772445600)
    assert (call.output, call.status) == ("No file", "error")


def test_acp_calls_lose_their_ids_and_keep_their_exit_codes(log):
    raw = {"call_id": "a", "aggregated_output": "no", "exit_code": 1, "duration": 0.2}
    [call] = calls(
        log(acp("a", "completed", raw_input={"call_id": "a", "command": "x"}, raw_output=raw))
    )
    assert (call.args, call.output, call.status) == ({"command": "x"}, "no", "error")


def test_acp_calls_without_arguments_or_an_end_are_told_apart(log):
    diff = {"type": "diff", "path": "a.py", "new_text": "b"}
    edit, mcp = calls(
        log(
            acp("a", "completed", title="a.py", tool_kind="edit", content=[diff]),
            acp("b", "in_progress", title="mcp__db__get", tool_kind="fetch", raw_input={"id": 1}),
        )
    )
    assert (edit.tool, edit.args, edit.status) == (
        "edit",
        {"target": "a.py", "diffs": [diff]},
        "ok",
    )
    assert (mcp.tool, mcp.args, mcp.status) == ("mcp__db__get", {"id": 1}, None)


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("claude-code.jsonl", {"type": "remote_tool"}),
        ("openhands-v1.jsonl", {"kind": "RemoteToolEvent"}),
    ],
)
def test_a_line_of_an_unknown_kind_that_may_be_a_call_is_reported(name, line, log):
    _, report = read(log(*sample(name), line))
    assert "of the unknown kind" in report.warnings[0]

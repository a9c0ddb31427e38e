"""Loops of calls that a CLI rejects, and so reports with one hook or none, on a real worker."""

import json

import pytest

from tests.support.data import DATA, needs
from tests.support.gateway import judged, next_decision

PATCH = {"tool_name": "apply_patch", "tool_input": {"command": "*** Begin Patch"}}
LOOKUP = {"tool_name": "mcp__people__lookup", "tool_input": {"name": "nobody"}}
PUSH = {"tool_name": "run_shell_command", "tool_input": {"command": "git push"}}
EDIT = {
    "tool_name": "Edit",
    "tool_input": {"file_path": "main.py", "old_string": "absent", "new_string": "here"},
    "tool_response": "<tool_use_error>String to replace not found in file.</tool_use_error>",
}
UNKNOWN = {
    "tool_name": "Deploy",
    "tool_input": {},
    "tool_response": "<tool_use_error>Error: No such tool available: Deploy</tool_use_error>",
}
NOTICE = "<task-notification>\n<status>failed</status>\n</task-notification>"


@pytest.fixture
def hook(gateway, session):
    def post(cli, name, **fields):
        payload = {"session_id": session, "hook_event_name": name} | fields
        reply = gateway.post(f"/v1/hooks/{cli}", payload)
        assert reply.status == 200
        return reply.json

    return post


@pytest.fixture
def advice(gateway, session):
    """Waits for the session's next decision, which must have that action."""
    with gateway.stream(f"session_id={session}") as stream:
        next(message for message in stream if message == {"event": "ready"})

        def of(action):
            decision = next_decision(stream)
            assert decision["action"] == action
            return decision["advice"]

        yield of


def test_codex_hears_the_warning_about_rejected_patches_and_is_then_denied(hook, advice):
    def attempt(number):
        answer = hook("codex", "PreToolUse", **PATCH, tool_use_id=f"call_{number}")
        return answer.get("hookSpecificOutput", {})

    answers = [*map(attempt, range(4))]
    warning = advice("warn")
    (told,) = filter(None, [*answers, attempt(4)])
    assert warning in told["additionalContext"]
    attempt(5)
    assert advice("stop") in attempt(6)["permissionDecisionReason"]


@pytest.mark.parametrize(
    ("cli", "name", "call"),
    [
        ("codex", "PreToolUse", PATCH),
        ("codex", "PreToolUse", LOOKUP),
        ("gemini", "BeforeTool", PUSH),
    ],
)
def test_twenty_attempts_back_to_back_are_stopped(gateway, session, hook, advice, cli, name, call):
    for number in range(20):
        hook(cli, name, **call, tool_use_id=f"call_{number}" if cli == "codex" else None)
    assert advice("warn") and advice("stop")
    hook(cli, "SessionEnd")
    *calls, end = gateway.wait_for_events(session, 21)
    assert [each.status for each in calls] == ["error"] * 20 and end.outcome == "stopped"


@needs("transcripts-2")
def test_codexs_captured_rejected_patches_are_stopped(gateway, session):
    captured = DATA / "transcripts-2/requests/codex-hooks-failing-patch.jsonl"
    for line in captured.read_text().splitlines():
        gateway.post("/v1/hooks/codex", json.loads(line) | {"session_id": session})
    kinds = [type(event).__name__ for event in gateway.wait_for_events(session, 23)]
    assert kinds == ["UserTurn", *["ToolCall"] * 20, "ModelTurn", "SessionEnd"]
    assert [each.action for each in judged(gateway, session)][:2] == ["warn", "stop"]


def test_gemini_hears_the_warning_about_denied_calls_in_its_next_request(hook, advice):
    task = {"role": "user", "content": "<session_context>"}

    def ask_model():
        return hook("gemini", "BeforeModel", llm_request={"messages": [task]})

    def denied_call():
        hook("gemini", "BeforeTool", **PUSH)
        return ask_model()

    answers = [ask_model(), denied_call(), denied_call(), denied_call()]
    warning = advice("warn")
    told = next(each for each in [*answers, denied_call()] if each)
    first, added = told["hookSpecificOutput"]["llm_request"]["messages"]
    assert first == task and warning in added["content"]
    denied_call()
    advice("stop")
    assert ask_model()["continue"] is False


def claude_batch(hook, call, number):
    return hook("claude-code", "PostToolBatch", tool_calls=[call | {"tool_use_id": f"t{number}"}])


@pytest.mark.parametrize("call", [EDIT, UNKNOWN], ids=["failing edit", "unknown tool"])
def test_claude_code_is_warned_and_ended_by_its_batches_alone(gateway, session, hook, advice, call):
    answers = [claude_batch(hook, call, number) for number in range(3)]
    warning = advice("warn")
    (told,) = filter(None, [*answers, claude_batch(hook, call, 3)])
    assert list(told) == ["hookSpecificOutput"]
    assert told["hookSpecificOutput"]["hookEventName"] == "PostToolBatch"
    assert warning in told["hookSpecificOutput"]["additionalContext"]
    claude_batch(hook, call, 4)
    advice("stop")
    assert claude_batch(hook, call, 5)["continue"] is False
    assert [each.status for each in gateway.wait_for_events(session, 6)] == ["error"] * 6


def test_notices_of_background_tasks_neither_hide_a_loop_nor_lift_its_stop(hook, advice):
    for number in range(5):
        claude_batch(hook, EDIT, number)
        hook("claude-code", "UserPromptSubmit", prompt=NOTICE)
    assert advice("warn") and advice("stop")
    hook("claude-code", "UserPromptSubmit", prompt=NOTICE)
    assert claude_batch(hook, EDIT, 5)["continue"] is False
    hook("claude-code", "UserPromptSubmit", prompt="Read the file first")
    assert claude_batch(hook, EDIT, 6) == {}

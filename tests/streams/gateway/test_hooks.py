import json
import socket
import subprocess
from itertools import count

import pytest

from tests.support.data import DATA, needs
from tests.support.gateway import next_decision


class Cli:
    """Sends what a coding CLI sends while its model repeats a failing command."""

    def __init__(self, gateway, name, session, **common):
        self.gateway, self.name, self.numbers = gateway, name, count()
        self.common = {"session_id": session, "cwd": "/project"} | common
        self.gemini = name == "gemini"

    def hook(self, event, **fields):
        payload = self.common | {"hook_event_name": event} | fields
        reply = self.gateway.post(f"/v1/hooks/{self.name}", payload)
        assert reply.status == 200
        return reply.json

    def prompt(self):
        return self.hook("BeforeAgent" if self.gemini else "UserPromptSubmit", prompt="go on")

    def before(self):
        n = next(self.numbers)
        args = {"command": "cat notes.txt", "description": f"try {n}"}
        self.call = {"tool_name": "Bash", "tool_input": args, "tool_use_id": f"call_{n}"}
        if self.gemini:
            self.call = {"tool_name": "run_shell_command", "tool_input": args}
        return self.hook("BeforeTool" if self.gemini else "PreToolUse", **self.call)

    def after(self):
        if self.name == "claude-code":
            return self.hook("PostToolUseFailure", **self.call, error="Exit code 1\nno such file")
        if self.name == "codex":
            return self.hook("PostToolUse", **self.call, tool_response="no such file\n")
        text = f"Output: no such file\nExit Code: 1\nProcess Group PGID: {next(self.numbers)}"
        response = {"llmContent": f"<untrusted_context>\n{text}\n</untrusted_context>"}
        return self.hook("AfterTool", **self.call, tool_response=response)

    def run(self):
        return [self.before(), self.after()]


def decided(gateway, session, **event):
    """Send an operator's event, and wait until the gateway knows the decision."""
    with gateway.stream(f"session_id={session}") as stream:
        next(message for message in stream if message == {"event": "ready"})
        gateway.post("/v1/events", {"session_id": session} | event)
        return next_decision(stream)


def warned_and_stopped(gateway, cli, session):
    """The answers that carry the warning, and the answer to the call after the stop."""
    with gateway.stream(f"session_id={session}") as stream:
        next(stream)
        answers = [cli.prompt(), *cli.run(), *cli.run(), *cli.run()]
        warning = next_decision(stream)
        answers += [*cli.run(), *cli.run()]
        assert [warning["action"], next_decision(stream)["action"]] == ["warn", "stop"]
    assert answers[:6] == [{}] * 6
    told = [a["hookSpecificOutput"] for a in answers if "hookSpecificOutput" in a]
    assert warning["advice"] in told[0]["additionalContext"]
    return told, cli.before()


def test_claude_code_is_warned_then_denied_and_ended(gateway, session):
    cli = Cli(gateway, "claude-code", session)
    _, answer = warned_and_stopped(gateway, cli, session)
    assert answer["continue"] is False and "exact_repeat" in answer["stopReason"]
    assert answer["hookSpecificOutput"]["hookEventName"] == "PreToolUse"
    assert answer["hookSpecificOutput"]["permissionDecision"] == "deny"
    assert cli.hook("PostToolBatch", tool_calls=[cli.call])["continue"] is False
    assert [cli.prompt(), cli.before()] == [{}, {}]


def test_codex_is_warned_then_only_denied_until_that_escalates(gateway, session):
    cli = Cli(gateway, "codex", session)
    _, answer = warned_and_stopped(gateway, cli, session)
    assert list(answer) == ["hookSpecificOutput"]
    assert answer["hookSpecificOutput"]["permissionDecision"] == "deny"
    assert answer["hookSpecificOutput"]["permissionDecisionReason"]
    with gateway.stream(f"session_id={session}") as stream:
        assert next_decision(stream)["action"] == "stop"
        for _ in range(5):
            assert cli.before()["hookSpecificOutput"]["permissionDecision"] == "deny"
        assert next_decision(stream)["action"] == "escalate"


def test_gemini_is_warned_after_a_tool_then_ended(gateway, session):
    told, answer = warned_and_stopped(gateway, Cli(gateway, "gemini", session), session)
    assert {each["hookEventName"] for each in told} == {"AfterTool"}
    assert sorted(answer) == ["continue", "stopReason"] and answer["continue"] is False
    call = gateway.events(session)[1]
    assert (call.output, call.status) == ("Output: no such file\nExit Code: 1", "error")
    assert (call.args, call.agent) == ({"command": "cat notes.txt"}, "gemini")


def test_an_operators_stop_outlasts_a_prompt_and_covers_subagents(gateway, session):
    cli = Cli(gateway, "claude-code", session)
    decided(gateway, session, type="stop")
    cli.prompt()
    assert cli.before()["continue"] is False
    assert Cli(gateway, "claude-code", session, agent_id="a1").before()["continue"] is False
    decided(gateway, session, type="pardon")
    assert cli.before() == {}


def test_the_end_of_a_stopped_session_confirms_the_kill(gateway, session):
    cli = Cli(gateway, "claude-code", session)
    warned_and_stopped(gateway, cli, session)
    assert cli.hook("SessionEnd", reason="other") == {}
    assert gateway.wait_for_events(session, 8)[-1].outcome == "stopped"
    assert cli.before() == {}


def test_an_operators_stop_holds_for_a_resumed_session(gateway, session):
    cli = Cli(gateway, "claude-code", session)
    decided(gateway, session, type="stop", reason="wrong repo")
    cli.hook("SessionEnd", reason="other")
    assert cli.before()["continue"] is False
    cli.prompt()
    assert "wrong repo" in cli.before()["stopReason"]


def test_a_subagent_is_a_session_of_its_own(gateway, session):
    Cli(gateway, "claude-code", session, agent_id="a1").run()
    assert [e.parent_session_id for e in gateway.wait_for_events(f"{session}/a1", 1)] == [session]
    assert gateway.events(session) == []


def test_a_batch_reports_only_the_calls_that_no_other_hook_did(gateway, session):
    cli = Cli(gateway, "claude-code", session)
    cli.run()
    ran = cli.call
    cli.before()
    cli.hook("PostToolBatch", tool_calls=[ran, cli.call | {"tool_response": "The user said no"}])
    assert [(e.id, e.output) for e in gateway.wait_for_events(session, 2)][1:] == [
        ("call_1", "The user said no")
    ]


def test_an_unknown_hook_is_ignored_and_a_bad_request_explained(gateway, session):
    assert Cli(gateway, "codex", session).hook("Notification") == {}
    assert "claude-code, codex, gemini" in gateway.post("/v1/hooks/vim", {}).json["error"]
    reply = gateway.post("/v1/hooks/codex", {"hook_event_name": "PreToolUse"})
    assert reply.status == 400 and "session_id" in reply.json["error"]


@pytest.mark.parametrize(
    "bad",
    [
        {"tool_input": json.loads("[" * 300 + "]" * 300)},
        {"tool_name": "x" * 300},
        {"agent_id": "x" * 600},
    ],
    ids=["nesting", "tool", "subagent"],
)
def test_an_attempt_that_makes_no_event_is_refused_and_spoils_no_other_hook(gateway, session, bad):
    hook = {"session_id": session, "hook_event_name": "PreToolUse", "tool_name": "ls"}
    assert gateway.post("/v1/hooks/codex", hook | bad).status == 400
    Cli(gateway, "codex", session).hook("SessionEnd")
    assert [type(e).__name__ for e in gateway.wait_for_events(session, 1)] == ["SessionEnd"]


@needs("transcripts")
@pytest.mark.parametrize(
    ("name", "file"), [("claude-code", "claude"), ("codex", "codex"), ("gemini", "gemini")]
)
def test_captured_payloads_give_four_equal_calls(gateway, session, name, file):
    for payload in json.loads((DATA / f"transcripts/hook-payloads/{file}.json").read_text()):
        reply = gateway.post(f"/v1/hooks/{name}?agent=ci", payload | {"session_id": session})
        assert reply.status == 200
    turn, *calls = gateway.wait_for_events(session, 5)[:5]
    assert type(turn).__name__ == "UserTurn"
    assert [(c.agent, c.args, c.output) for c in calls] == [
        ("ci", {"command": "cat missing.txt"}, calls[0].output)
    ] * 4


@pytest.mark.parametrize(("name", "hook"), [("codex", "PreToolUse"), ("gemini", "BeforeTool")])
def test_the_printed_command_works_and_fails_open(cli, gateway, session, name, hook):
    def answer(url):
        settings = json.loads(cli("hooks", name, "--url", url, "--agent", "it's $HOME").stdout)
        command = settings["hooks"][hook][0]["hooks"][0]["command"]
        payload = json.dumps({"session_id": session, "hook_event_name": hook, "tool_name": "ls"})
        done = subprocess.run(command, shell=True, input=payload.encode(), capture_output=True)
        assert done.returncode == 0
        return done.stdout.decode().strip()

    decided(gateway, session, type="stop")
    assert "operator" in answer(gateway.url)
    assert gateway.wait_for_events(session, 2)[1].agent == "it's $HOME"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert answer(f"http://127.0.0.1:{deaf.getsockname()[1]}") == "{}"


@pytest.mark.parametrize(("name", "hook"), [("codex", "PreToolUse"), ("gemini", "BeforeTool")])
def test_settings_end_the_session_and_keep_the_released_command_for_calls(cli, name, hook):
    hooks = json.loads(cli("hooks", name).stdout)["hooks"]
    (handler,) = hooks[hook][0]["hooks"]
    assert "SessionEnd" in hooks and sorted(handler) == ["command", "timeout", "type"]
    assert handler["command"] == (
        "curl -gsf -m 2 -H 'Content-Type: application/json' --data-binary @- "
        f"http://127.0.0.1:4318/v1/hooks/{name} || echo '{{}}'"
    )


def test_an_address_that_is_no_url_is_refused(cli):
    printed = cli("hooks", "codex", "--url", "localhost:4318")
    assert printed.returncode == 2 and "is not like http://HOST:PORT" in printed.stderr


def test_claude_codes_settings_name_the_token_but_never_hold_it(cli):
    printed = cli("hooks", "claude-code", env={"LOOPWARDEN_TOKEN": "s3cret"})
    hooks = json.loads(printed.stdout)["hooks"]
    assert {"PreToolUse", "PostToolUse", "PostToolUseFailure", "UserPromptSubmit"} <= set(hooks)
    assert hooks["PreToolUse"][0]["hooks"] == [
        {
            "type": "http",
            "url": "http://127.0.0.1:4318/v1/hooks/claude-code",
            "timeout": 2,
            "headers": {"Authorization": "Bearer $LOOPWARDEN_TOKEN"},
            "allowedEnvVars": ["LOOPWARDEN_TOKEN"],
        }
    ]
    assert "s3cret" not in printed.stdout + printed.stderr

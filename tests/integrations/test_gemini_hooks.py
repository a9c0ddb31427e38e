from functools import partial

import pytest

from loopwarden.schemas import ModelTurn, SessionEnd
from tests.integrations.coding_clis import Gemini
from tests.integrations.guarded_runs import SUBTASK, TASK, WORDS, guarded_run
from tests.support.gateway import Gateway
from tests.support.scripted_model import INPUT_TOKENS, OUTPUT_TOKENS, Call, ScriptedModel

pytestmark = Gemini.needs()

NO_PUSHING = """
    [[rule]]
    toolName = "run_shell_command"
    commandPrefix = "git push"
    decision = "deny"
    priority = 900
"""
READ = Call("read_file", {"file_path": "main.py"})
INVALID = Call("read_file", {"path": "main.py"})
COMPLETE = Call("complete_task", {"result": {"response": "It prints a line."}})


def shell(command, **more):
    return Call("run_shell_command", {"command": command} | more)


def invoke(task):
    return Call("invoke_agent", {"agent_name": "generalist", "prompt": task})


@pytest.fixture
def run(gemini, gateway, agent):
    (gemini.project / "main.py").write_text("print()\n")
    (gemini.settings / "policies").mkdir()
    (gemini.settings / "policies" / "git.toml").write_text(NO_PUSHING)
    return partial(guarded_run, gemini, gateway, agent)


@pytest.mark.parametrize(
    "call",
    [
        shell("cat missing.txt"),
        shell("sleep 1 > /dev/null 2>&1 & cat missing.txt"),
        shell("timeout 2 tail -f main.py", is_background=True),
        shell("git push"),
        INVALID,
    ],
    ids=["plain", "background PIDs", "moved to background", "denied", "invalid"],
)
def test_a_loop_is_warned_then_ended(run, call):
    done = run({TASK: [call] * 20})
    assert done.actions == ["warn", "stop"] and done.was_told("warn")
    assert len(done.calls) in range(len(done.model.requests[TASK]) - 1, 12)
    assert "Loopwarden stopped this run" in done.done.stderr
    assert done.events[-1].outcome == "stopped"


def test_denied_calls_are_warned_and_ended_with_the_released_settings(run, gemini):
    gemini.use_released_settings()
    done = run({TASK: [shell("git push")] * 20})
    assert done.actions == ["warn", "stop"] and done.was_told("warn")
    assert len(done.calls) == len(done.model.requests[TASK]) < 12
    assert {call.status for call in done.calls} == {"error"}


def test_equal_calls_of_one_reply_count_once_each_with_old_and_new_settings_merged(run, gemini):
    new = gemini.hooks["hooks"]
    gemini.use_released_settings()
    old = gemini.hooks["hooks"]
    gemini.hooks["hooks"] = {hook: old.get(hook, []) + entries for hook, entries in new.items()}
    done = run({TASK: [[shell("sleep 1; shuf -n 9 -i 1-999")] * 7]})
    assert done.actions == []
    assert [call.status for call in done.calls] == ["ok"] * 7


def test_a_warning_in_a_request_leaves_its_history_whole(run):
    done = run({TASK: [INVALID] * 5})
    (warned,) = [each for each in done.model.requests[TASK] if "Loopwarden: " in str(each)]
    replies = done.model.requests[TASK].index(warned)
    parts = [name for each in warned["contents"] for part in each["parts"] for name in part]
    assert parts.count("functionCall") == parts.count("functionResponse") == replies >= 3


def test_a_healthy_run_reports_each_call_once_and_each_turns_cost(run):
    script = [["Let me ", "look.", shell("sleep 1; ls"), READ]]
    for word in WORDS[:5]:
        write = Call("write_file", {"file_path": f"{word}.txt", "content": f"All about {word}"})
        script += [shell(f"git push {word}"), INVALID, write, shell(f"cat {word}.txt")]
    done = run({TASK: script})
    assert done.actions == [] and "Loopwarden" not in done.model.heard(TASK)
    assert [call.status for call in done.calls] == ["ok", "ok", *["error", "error", "ok", "ok"] * 5]
    turns = [event for event in done.events if type(event) is ModelTurn]
    assert [(t.input_tokens, t.output_tokens) for t in turns] == [
        (INPUT_TOKENS, OUTPUT_TOKENS)
    ] * 22
    assert all(turn.cost_usd > 0 for turn in turns)
    assert (type(done.events[-1]), done.events[-1].outcome) == (SessionEnd, None)


@pytest.mark.parametrize("model_hooks", [True, False])
def test_a_looping_subagent_is_stopped_alone(run, gemini, model_hooks):
    if not model_hooks:
        gemini.use_released_settings()
    done = run({TASK: [invoke(SUBTASK), READ], SUBTASK: [READ] * 12})
    assert done.actions[:2] == ["warn", "stop"] and done.was_told("warn", SUBTASK)
    (stopped,) = {decision.session_id for decision in done.decisions}
    assert stopped.startswith(f"{done.session_id}/")
    outcomes = {e.session_id: e.outcome for e in done.events if type(e) is SessionEnd}
    assert outcomes == {stopped: "stopped", done.session_id: None}
    assert (len(done.model.requests[SUBTASK]) < 12) == model_hooks
    assert [(c.tool, c.status) for c in done.calls if not c.parent_session_id][1:] == [
        ("read_file", "ok")
    ]


@pytest.mark.parametrize("together", [True, False])
def test_subagents_may_all_do_the_same(run, together):
    tasks = [f"Look for {word}" for word in WORDS[:6]]
    calls = [*map(invoke, tasks)]
    scripts = {task: [READ, shell("sleep 1; ls"), COMPLETE] for task in tasks}
    done = run({TASK: [calls] if together else calls} | scripts)
    assert done.actions == []
    own = [call for call in done.calls if call.parent_session_id]
    assert len({call.session_id for call in own}) == (1 if together else 6)
    assert sum(call.tool != "complete_task" for call in own) == 12
    assert {call.status for call in done.calls} == {"ok"}


@pytest.mark.parametrize("token", ["s3cret", "wrong"])
def test_the_person_is_told_of_a_wrong_token(gemini, gateway, guard, spawn, token):
    locked = Gateway(gateway.connection)
    flags = ("--port", locked.port, "--prefix", gateway.connection.prefix)
    spawn("gateway", *flags, env={"LOOPWARDEN_TOKEN": "s3cret"})
    guard(gemini, locked.wait_until(200), "--with-token").env["LOOPWARDEN_TOKEN"] = token
    with ScriptedModel({TASK: [shell("touch ran")]}) as model:
        done = gemini.run(model.url, TASK)
    assert done.returncode == 0 and (gemini.project / "ran").exists()
    assert ("Loopwarden is not guarding" in done.stderr) == (token == "wrong")

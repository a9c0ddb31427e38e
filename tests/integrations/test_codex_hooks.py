import json
import sys
from functools import partial

import pytest

from loopwarden.schemas import ModelTurn, SessionEnd
from tests.integrations import lookup_server
from tests.integrations.coding_clis import Codex
from tests.integrations.guarded_runs import SUBTASK, TASK, WORDS, guarded_run
from tests.support.scripted_model import Call, ScriptedModel

pytestmark = Codex.needs()

FAILING = "*** Begin Patch\n*** Update File: main.py\n@@\n-{}\n+here\n*** End Patch\n"
ADDING = "*** Begin Patch\n*** Add File: {0}.txt\n+All about {0}\n*** End Patch\n"
MCP = f"""
    [mcp_servers.people]
    command = "{sys.executable}"
    args = ["{lookup_server.__file__}"]
"""


def shell(command, **more):
    return Call("exec_command", {"cmd": command} | more)


def patch(text):
    return Call("apply_patch", text)


def lookup(name):
    return Call("lookup", {"name": name}, "mcp__people")


def in_code(call):
    return Call("exec", f"text(await tools.{call.tool}({json.dumps(call.args)}))")


REJECTED_COMMAND = shell("ls", workdir="/no/such/folder")


@pytest.fixture
def run(codex, gateway, agent):
    (codex.project / "main.py").write_text("print()\n")
    return partial(guarded_run, codex, gateway, agent, config=MCP)


@pytest.mark.parametrize("model", [Codex.PLAIN, Codex.CODE_MODE])
def test_a_loop_is_warned_then_denied_and_its_end_confirms_the_stop(run, codex, model):
    call = shell("echo >> tries; cat missing.txt")
    done = run({TASK: [call if model == Codex.PLAIN else in_code(call)] * 12}, model=model)
    assert done.actions == ["warn", "stop", "escalate"] and done.was_told("warn")
    assert len(done.calls) == 12 > len((codex.project / "tries").read_text())
    assert done.events[-1].outcome == "stopped"


@pytest.mark.parametrize(
    ("call", "model"),
    [
        (patch(FAILING.format("absent")), Codex.PLAIN),
        (in_code(patch(FAILING.format("absent"))), Codex.CODE_MODE),
        (shell(f"apply_patch <<'END'\n{FAILING.format('absent')}END"), Codex.PLAIN),
        (REJECTED_COMMAND, Codex.PLAIN),
        (lookup("nobody"), Codex.PLAIN),
    ],
    ids=["patch", "patch in code mode", "patch by the shell", "rejected command", "MCP error"],
)
def test_a_loop_of_calls_that_get_no_hook_after_them(run, call, model):
    done = run({TASK: [call] * 20}, model=model)
    assert done.actions == ["warn", "stop", "escalate"]
    assert done.was_told("warn") and done.was_told("stop")
    assert len({call.id for call in done.calls}) == len(done.calls) == 20
    may_be_running = call.args == REJECTED_COMMAND.args
    assert [call.status for call in done.calls[:5]] == [None if may_be_running else "error"] * 5
    assert done.events[-1].outcome == "stopped"


def test_rejected_patches_are_warned_and_denied_with_the_released_settings(run, codex):
    codex.use_released_settings()
    done = run({TASK: [patch(FAILING.format("absent"))] * 20})
    assert done.actions == ["warn", "stop", "escalate"]
    assert done.was_told("warn") and done.was_told("stop")


def test_calls_of_one_script_that_overlap_have_not_failed(run):
    slow = 'tools.mcp__people__lookup({name: "slow"})'
    add = f"tools.apply_patch({json.dumps(ADDING.format('apple'))})"
    later = f"new Promise(go => setTimeout(go, 700)).then(() => {add})"
    script = Call("exec", f"text(await Promise.all([{slow}, {slow}, {later}]))")
    done = run({TASK: [script]}, model=Codex.CODE_MODE)
    assert sorted(call.tool for call in done.calls) == ["apply_patch", *["mcp__people__lookup"] * 2]
    assert all(call.output and call.status is None for call in done.calls)


def test_a_healthy_run_with_failing_parallel_and_slow_calls(run):
    script = [shell("sleep 60", yield_time_ms=250), [lookup(word) for word in WORDS[:6]]]
    for word in WORDS[:6]:
        script += [patch(FAILING.format(word)), [patch(ADDING.format(word)), shell(f"cat {word}*")]]
    done = run({TASK: [*script, "The build works."]})
    assert done.actions == [] and "Loopwarden" not in done.model.heard(TASK)
    assert len(done.calls) == 25
    failed = [call.args["command"] for call in done.calls if call.status == "error"]
    assert failed == [FAILING.format(word) for word in WORDS[:6]]
    assert [e.text for e in done.events if type(e) is ModelTurn] == ["The build works."]
    assert (type(done.events[-1]), done.events[-1].outcome) == (SessionEnd, None)


def test_a_run_that_another_hook_keeps_restarting_is_seen_by_its_replies(run, codex):
    again = """echo >> turns; [ $(wc -l < turns) -gt 11 ] || { echo 'Go on' >&2; exit 2; }"""
    codex.hooks["hooks"]["Stop"].append({"hooks": [{"type": "command", "command": again}]})
    done = run({TASK: ["I will now mend the build, as planned."] * 12})
    assert [(d.action, d.strategy) for d in done.decisions][:2] == [
        ("warn", "restated_plan"),
        ("stop", "restated_plan"),
    ]


def test_a_looping_subagent_is_stopped_alone(run):
    task = {"task_name": "survey", "message": SUBTASK, "fork_turns": "none"}
    spawn, wait = (
        Call("spawn_agent", task, "collaboration"),
        Call("wait_agent", {}, "collaboration"),
    )
    scripts = {
        TASK: [spawn, wait, in_code(shell("ls"))],
        SUBTASK: [in_code(patch(FAILING.format("absent")))] * 9,
    }
    done = run(scripts, model=Codex.CODE_MODE)
    own = [event for event in done.events if event.parent_session_id == done.session_id]
    assert done.actions[:2] == ["warn", "stop"] and done.was_told("warn", SUBTASK)
    assert {decision.session_id for decision in done.decisions} == {own[0].session_id}
    assert len(own) == 11 and own[-1].outcome == "stopped"
    assert [call for call in done.calls if call not in own][-1].output == "main.py\n"


def test_a_run_goes_on_without_the_gateway(codex):
    codex.ports = []
    with ScriptedModel({TASK: [shell("touch ran")]}) as model:
        assert codex.run(model.url, TASK).returncode == 0
    assert (codex.project / "ran").exists()

"""Codex's scripts, the headers of its outputs, and what `codex exec --json` prints."""

import json
import random

import pytest

from loopwarden.history.readers.codex_script import Script
from tests.support.transcripts import calls, events_with_turns, outline, read, stops, write_lines

LS = 'text(await tools.exec_command({cmd: "ls"}));'
LOOP = "for (const cmd of all) text((await tools.exec_command({cmd})).output)"


def item(**payload):
    return {"type": "response_item", "payload": payload}


def script(source):
    return item(type="custom_tool_call", name="exec", input=source, call_id="c")


def printed(*texts, state="completed", call_id="c"):
    header = f"Script {state}\nWall time {random.random():.1f} seconds\nOutput:\n"
    blocks = [{"type": "input_text", "text": text} for text in (header, *texts)]
    return item(type="custom_tool_call_output", call_id=call_id, output=blocks)


def chunk(output, code=0):
    fresh = {"chunk_id": random.randbytes(3).hex(), "wall_time_seconds": random.random() / 1e5}
    return json.dumps(fresh | {"exit_code": code, "output": output})


def notice(**done):
    return {"type": "event_msg", "payload": {"type": "item_completed", "item": done}}


def ran(command, output, code=0):
    command = ["/bin/bash", "-lc", command]
    return notice(
        type="CommandExecution", command=command, aggregated_output=output, exit_code=code
    )


def exited(code, output):
    return f"Process exited with code {code}\nOutput:\n{output}"


def slow_run(cell, command, output, waits=0):
    running = f"running with cell ID {cell}"
    wait = item(type="function_call", name="wait", arguments=f'{{"cell_id":"{cell}"}}', call_id="w")
    yield from (script(LS.replace('"ls"', repr(command))), printed(state=running))
    yield from (wait, printed(state=running, call_id="w")) * waits
    yield from (wait, printed(chunk(output, 1), call_id="w"))


@pytest.fixture
def rollout(tmp_path):
    return lambda *lines: write_lines(tmp_path / "rollout.jsonl", lines)


@pytest.fixture
def found(rollout):
    return lambda *lines: [(c.tool, c.args, c.output, c.status) for c in calls(rollout(*lines))]


@pytest.mark.parametrize(
    ("source", "args"),
    [
        ('tools.t({"a": "x\\n\\u00e9\\ud83d\\ude00", b: -1.5})', {"a": "x\né😀", "b": -1.5}),
        (
            "// tools.no()\ntools.t({a: 'it\\'s ${x}', /* b */ c: [null,],})",
            {"a": "it's ${x}", "c": [None]},
        ),
        (
            'const d = "/r"; const a = `cd ${d}` + " && ls"\nawait tools.t({a})',
            {"a": "cd /r && ls"},
        ),
        ("tools.t(String.raw`a\\nb`)", "a\\nb"),
        ('tools.t("tools.other(1)")', "tools.other(1)"),
        ("const r = await tools.t(); for (const x of r.split(/'/)) if (x) text(x.tools)", {}),
    ],
)
def test_arguments_that_are_written_out_are_read(source, args):
    assert Script.of(source).calls == [("t", args)]


@pytest.mark.parametrize(
    "source",
    [
        LOOP,
        "all.map(x => tools.t({a: 1}))",
        "if (x) await tools.t({a: 1})",
        "tools[name]({a: 1})",
        'const a = "x".repeat(3); tools.t({a})',
        "const a = {b: 1}; a.b = 2; tools.t(a)",
        "tools.t({a: `${load('k')}`})",
        'tools.t({a: "x',
        "tools.t(" + "[" * 5000,
        'const a = "xx";' + "const a = a + a;" * 60 + "tools.t(a + b)",
    ],
)
def test_calls_that_depend_on_running_the_script_are_not_guessed(source):
    assert Script.of(source).calls is None


def test_identical_calls_are_stopped_despite_their_chunk_ids(rollout):
    lines = [line for _ in range(20) for line in (script(LS), printed(chunk("a.py")))]
    assert stops(rollout(*lines))


def test_a_call_looks_the_same_however_it_was_printed(found):
    expected = [("exec_command", {"cmd": "ls"}, exited(2, "no"), "error")]
    assert found(script(LS), printed(chunk("no", 2))) == expected
    assert found(script(LS), ran("ls", "no", 2), printed("no")) == expected
    assert found(script(LS), ran("ls", "no", 2), printed()) == expected


def test_a_part_of_an_output_is_all_that_the_model_saw(found):
    [(*_, output, status)] = found(script(LS), ran("ls", "a\nb"), printed("a"))
    assert (output, status) == ("a", "ok")


def test_parallel_calls_get_their_own_results_in_whatever_order_they_end(found):
    both = script(
        'await Promise.all([tools.exec_command({cmd:"a"}), tools.exec_command({cmd:"b"})])'
    )
    expected = [
        ("exec_command", {"cmd": "a"}, exited(0, "A"), "ok"),
        ("exec_command", {"cmd": "b"}, exited(1, "B"), "error"),
    ]
    assert found(both, ran("b", "B", 1), ran("a", "A"), printed("AB")) == expected
    assert found(both, printed(chunk("A"), chunk("B", 1))) == expected
    assert found(both, printed("AB")) == [("exec", both["payload"]["input"], "AB", None)]


def test_a_loop_is_split_only_where_codex_recorded_its_calls(found):
    split = found(script(LOOP), ran("a", "A"), ran("b", "B"), printed("A", "B"))
    assert [args for _, args, *_ in split] == [{"cmd": "a"}, {"cmd": "b"}]
    assert found(script(LOOP), printed("A", "B")) == [("exec", LOOP, "A\nB", None)]
    with_more = LOOP + ";await tools.view_image({path})"
    assert found(script(with_more), ran("a", "A"), printed("A"))[0][:2] == ("exec", with_more)


def test_fresh_fields_go_from_results_that_are_nested_or_cut(found):
    def outputs():
        return found(script(LOOP), printed(f'[{{"value": {chunk("A", 1)}}}, {chunk("B", 1)[:-3]}'))

    assert outputs() == outputs()
    assert outputs()[0][3] == "error"


def test_a_script_that_throws_has_failed(found):
    error = "Script error:\napply_patch verification failed"
    patch = 'const patch = "*** Begin Patch"; await tools.apply_patch(patch);'
    failure = printed(error, state="failed")
    assert found(script(patch), failure) == [("apply_patch", "*** Begin Patch", error, "error")]
    assert found(script(patch + LS), failure) == [("exec", patch + LS, error, "error")]


def test_an_mcp_tool_fails_by_its_record_in_a_script_and_outside(found):
    record = notice(
        type="McpToolCall", id="m", server="db", tool="get", arguments={}, status="failed"
    )
    inside = found(script("await tools.mcp__db__get({})"), record, printed("no row"))
    call = item(type="function_call", name="mcp__db__get", arguments="{}", call_id="m")
    outside = found(call, record, item(type="function_call_output", call_id="m", output="no row"))
    assert inside == outside == [("mcp__db__get", {}, "no row", "error")]


def test_a_slow_script_gets_its_result_from_the_last_wait(found):
    command, *waits = found(*slow_run(7, "make", "no rule", waits=1))
    assert command == ("exec_command", {"cmd": "make"}, exited(1, "no rule"), "error")
    assert [output for *_, output, _ in waits] == ["Script running", exited(1, "no rule")]


def test_a_slow_loop_is_stopped_despite_its_cell_ids_and_a_long_wait_is_not(rollout):
    assert stops(rollout(*(line for n in range(20) for line in slow_run(n, "make", "no rule"))))
    lines = slow_run(1, "make", "no rule", waits=40)
    timed = (line | {"timestamp": 1772445600 + 5 * n} for n, line in enumerate(lines))
    assert not stops(rollout(*timed))


def test_a_note_of_progress_is_no_result_and_an_interrupted_script_is_kept(found):
    note = item(type="custom_tool_call_output", name="exec", call_id="c", output="half way")
    assert found(script(LS), note, printed(chunk("a")))[0][2] == exited(0, "a")
    assert found(script(LS), note) == [("exec_command", {"cmd": "ls"}, None, None)]


@pytest.mark.parametrize("command", ["", "Command: ls\n", "Command: cat <<E\nExit code: 0\nE\n"])
def test_a_header_may_begin_with_the_command(command, found):
    output = f"{command}Chunk ID: b5\nWall time: 0.1 seconds\n{exited(1, 'no')}"
    call = item(type="function_call", name="exec_command", arguments="{}", call_id="c")
    [(*_, text, status)] = found(
        call, item(type="function_call_output", call_id="c", output=output)
    )
    assert (text, status) == (exited(1, "no"), "error")


def test_a_subagent_has_neither_its_parents_calls_nor_a_person(rollout):
    spawn = {"subagent": {"thread_spawn": {"parent_thread_id": "p"}}}
    meta = {"id": "kid", "source": spawn, "subagent_history_start_ordinal": 4}
    turn = [item(type="message", role="user", content="Go"), script(LS), printed(chunk("a"))]
    lines = [{"type": "session_meta", "payload": meta}, *turn, *turn]
    events = events_with_turns(rollout(*(x | {"ordinal": n} for n, x in enumerate(lines))))
    assert (outline(events), events[0].parent_session_id) == ("tc", "p")


def test_what_codex_says_in_the_users_name_is_no_person(rollout):
    origin = {"content_item_metadata": [{"provenance": {"type": "harness"}}]}
    prompts = [
        item(role="user", content="Go on", internal_chat_message_metadata_passthrough=origin),
        item(role="user", content='<hook_prompt hook_run_id="1">Go on</hook_prompt>'),
        item(role="user", content='<div class="a"> is too wide'),
    ]
    assert [outline(events_with_turns(rollout(each))) for each in prompts] == ["", "", "U"]


def test_an_item_of_an_unknown_kind_that_may_be_a_call_is_reported(rollout):
    _, report = read(rollout(script(LS), printed("a"), item(type="robot_action", name="move")))
    assert "robot_action" in report.warnings[0]


def test_the_output_of_codex_exec_is_read(rollout, found):
    done = [
        {
            "id": "1",
            "type": "command_execution",
            "command": "ls",
            "aggregated_output": "no",
            "exit_code": 2,
        },
        {"id": "2", "type": "file_change", "changes": [{"path": "a.py"}], "status": "failed"},
        {"id": "3", "type": "agent_message", "text": "Done"},
    ]
    lines = [{"type": "thread.started", "thread_id": "t"}, {"type": "turn.started"}]
    lines += (
        {"type": f"item.{when}", "item": x} for x in done for when in ("started", "completed")
    )
    lines.append({"type": "turn.completed", "usage": {"input_tokens": 90, "output_tokens": 10}})
    events = events_with_turns(rollout(*lines))
    assert (outline(events), events[-1].total_tokens, events[0].session_id) == ("UccT", 100, "t")
    assert found(*lines) == [
        ("exec_command", {"cmd": "ls"}, exited(2, "no"), "error"),
        ("apply_patch", None, None, "error"),
    ]

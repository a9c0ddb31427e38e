"""The tasks of Cline and Roo Code, and the sessions of Cline 3."""

import json

import pytest

from tests.support.transcripts import (
    calls,
    events_with_turns,
    outline,
    read,
    stops,
    turns,
    write_document,
)

TEN_O_CLOCK = 1772445600
READ = "<read_file><path>a.py</path></read_file>"
HEADER = "[read_file for 'a.py'] Result:"


def user(*blocks, environment=""):
    blocks = (*blocks, f"<environment_details>\n{environment}\n</environment_details>")
    content = [{"type": "text", "text": each} if type(each) is str else each for each in blocks]
    return {"role": "user", "content": content}


def reply(*content, **more):
    return {
        "role": "assistant",
        "content": content[0] if type(content[0]) is str else content,
    } | more


def use(tool, call_id="c"):
    return {"type": "tool_use", "id": call_id, "name": tool, "input": {}}


def request(second, **about):
    return {
        "ts": (TEN_O_CLOCK + second) * 1000,
        "type": "say",
        "say": "api_req_started",
        "text": json.dumps(about),
    }


@pytest.fixture
def task(tmp_path):
    def write(*messages, environment=""):
        history = [user("<task>\nGo\n</task>", environment=environment), *messages]
        return write_document(tmp_path / "1772" / "api_conversation_history.json", history)

    return write


def test_tags_hold_unescaped_text_and_the_session_is_named_for_its_folder(task):
    content = "<p>a & b</content><read_file><path>x</path></read_file>"
    text = (
        f"Now.<write_to_file>\n<path>a</path>\n<content>\n{content}\n</content>\n</write_to_file>"
    )
    _, turn, call = events_with_turns(task(reply(text)))
    assert (turn.text, call.args, call.session_id) == (
        "Now.",
        {"path": "a", "content": content},
        "1772",
    )


def test_a_loop_is_stopped_though_its_checklist_and_environment_change(task):
    messages = []
    for number in range(20):
        checklist = f"<task_progress>- [ ] {'again ' * number}</task_progress></read_file>"
        messages.append(reply(READ.replace("</read_file>", checklist)))
        messages.append(user(HEADER, "import os", "# TODO LIST UPDATE", environment=number))
    assert {call.output for call in calls(task(*messages))} == {"import os"}
    assert stops(task(*messages))


def test_results_find_their_calls_by_id_then_by_name_then_in_order(task):
    made = reply(use("use_subagents", "a"), use("read_file", "b"), use("list_files", "c"))
    native = {"type": "tool_result", "tool_use_id": "c", "content": "C"}
    results = user(native, f"{HEADER}\nB", "[subagents] Result:\nA")
    assert [call.output for call in calls(task(made, results))] == ["A", "B", "C"]


@pytest.mark.parametrize(
    ("output", "status"),
    [
        ("Command executed.\nOutput:\nok", None),
        ("Command executed successfully (exit code 0).", "ok"),
        ("Command executed in terminal within working directory '/a'. Exit code: 0", "ok"),
        ("Command executed in terminal. Command execution was not successful, inspect", "error"),
        ("The tool execution failed with the following error:\n<error>", "error"),
        ('{"status":"denied","message":"The user denied this operation."}', "error"),
    ],
)
def test_a_results_first_words_give_its_status(output, status, task):
    result = user("[execute_command for 'cat <<E\na\nE'] Result:", output)
    [call] = calls(task(reply(use("execute_command")), result))
    assert (call.output, call.status) == (output, status)


@pytest.mark.parametrize(
    ("tool", "texts", "is_a_person"),
    [
        ("attempt_completion", ["Done", "<feedback>\nMore\n</feedback>"], True),
        ("ask_followup_question", ["<answer>\nYes\n</answer>"], True),
        ("read_file", ["The user provided the following feedback:\n<feedback>\nNo"], True),
        ("read_file", ['{"status":"denied","feedback":"Not that one"}'], True),
        (
            "read_file",
            ["a", "[TASK RESUMPTION] Later", "<user_message>\nGo\n</user_message>"],
            True,
        ),
        ("read_file", ["<feedback>\nfrom a file\n</feedback>"], False),
        ("read_file", ["a", "[ERROR] You did not use a tool in your previous response!"], False),
    ],
)
def test_only_a_quoted_person_is_a_user_turn(tool, texts, is_a_person, task):
    events = events_with_turns(task(reply(use(tool)), user(f"[{tool}] Result:", *texts)))
    assert outline(events) == "Utc" + "U" * is_a_person


def test_a_second_call_that_was_not_run_has_failed(task):
    results = user(HEADER, "a", "Tool [read_file] was not executed because a tool has already")
    assert [call.status for call in calls(task(reply(READ * 2), results))] == ["ok", "error"]


@pytest.mark.parametrize(
    "now",
    [
        "3/2/2026, 3:30:00 PM (Asia/Kolkata, UTC+5:30)",
        "In ISO 8601 UTC format: 2026-03-02T10:00:00Z",
    ],
)
def test_the_environment_gives_the_time_and_the_model(now, task):
    [turn] = turns(task(reply(READ), environment=f"# Current Time\n{now}\n<model>gpt-5</model>"))
    assert (turn.ts, turn.model) == (TEN_O_CLOCK, "gpt-5")


@pytest.mark.parametrize("matched_by", ["order", "place", "time"])
def test_costs_come_from_the_messages_shown_beside_the_history(matched_by, task):
    times = [{"ts": (TEN_O_CLOCK + s) * 1000} if matched_by == "time" else {} for s in (1, 11)]
    path = task(reply(READ, **times[0]), user(HEADER, "a"), reply("Done", **times[1]))
    shown = [request(0, tokensIn=10, cacheReads=80, cost=0.25), request(10, tokensIn=5, cost=0.5)]
    if matched_by == "place":
        shown = [x | {"conversationHistoryIndex": n} for x, n in zip(shown, (-1, 1), strict=True)]
    write_document(path.with_name("ui_messages.json"), shown)
    write_document(path.with_name("task_metadata.json"), {"files_in_context": []})
    assert [(turn.input_tokens, turn.cost_usd) for turn in turns(path)] == [(90, 0.25), (5, 0.5)]
    assert calls(path.parent) == calls(path)


def test_the_messages_shown_are_no_transcript_and_their_damage_loses_no_call(task):
    path = task(reply(READ))
    shown = write_document(path.with_name("ui_messages.json"), [request(0)])
    assert "give the task's api_conversation_history.json" in read(shown)[1].errors[0]
    shown.write_text("[\n{oops" + " " * 10**5 + "}]")
    _, report = read(path)
    assert (report.calls, report.errors, "ui_messages.json" in report.warnings[0]) == (1, [], True)


def test_the_result_of_a_tool_whose_tag_is_unknown_is_reported(task):
    unknown = [reply("<fly_drone><to>x</to></fly_drone>"), user("[fly_drone] Result:", "ok")]
    _, report = read(task(reply(READ), user(HEADER, "a"), *unknown))
    assert "result with no call" in report.warnings[0]


def test_a_logged_request_is_known_by_its_system_prompt(tmp_path):
    system = {"role": "system", "content": "You are Roo. End with <attempt_completion>."}
    messages = [
        system,
        user("<task>Go</task>"),
        reply(READ),
        {"role": "user", "content": f"{HEADER}\na"},
    ]
    assert calls(write_document(tmp_path / "a.json", {"messages": messages}))[0].output == "a"


@pytest.mark.parametrize(("agent", "expected"), [("lead", "UtcT"), ("subagent", "tcT")])
def test_a_session_of_cline_3(agent, expected, tmp_path):
    outcomes = [{"result": "a", "success": True}, {"error": "Exit 1", "success": False}]
    metrics = {"inputTokens": 90, "cacheReadTokens": 80, "outputTokens": 10, "cost": 0.25}
    messages = [
        {"role": "user", "content": "Go"},
        reply(use("run_commands"), metrics=metrics, modelInfo={"id": "gpt-5"}),
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "c", "content": outcomes}],
        },
        {"role": "user", "content": "Keep going", "metadata": {"userRunSpan": 0}},
        reply(f"Older versions wrote {READ}"),
    ]
    session = {"version": 1, "agent": agent, "sessionId": "s", "messages": messages}
    events = events_with_turns(write_document(tmp_path / "s.messages.json", session))
    turn, call, _ = events[-3:]
    assert (outline(events), call.output, call.status) == (expected, "a\nExit 1", "error")
    assert (turn.session_id, turn.model, turn.total_tokens, turn.cost_usd) == (
        "s",
        "gpt-5",
        100,
        0.25,
    )


def test_logged_requests_that_offer_tools_count_each_call_once(tmp_path):
    messages, log = [user("<task>Go</task>")], []
    for call_id in "abc":
        messages = [
            *messages,
            reply("", tool_calls=[{"id": call_id, "function": {"name": "read_file"}}]),
            {"role": "tool", "tool_call_id": call_id, "content": call_id},
        ]
        log.append({"tools": [{"type": "function"}], "messages": messages})
    assert [call.output for call in calls(write_document(tmp_path / "log", log))] == [*"abc"]

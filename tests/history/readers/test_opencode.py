"""opencode's exports and printed stream."""

import pytest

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

EXPORT = sample("opencode.json")
PROMPT, FAILED, PASSED = EXPORT["messages"]


@pytest.fixture
def export(tmp_path):
    def write(*messages, **info):
        session = {"info": EXPORT["info"] | info, "messages": messages}
        return write_document(tmp_path / "export.json", session)

    return write


def calling(tool, **state):
    return PASSED | {"parts": [{"type": "tool", "tool": tool, "callID": "c", "state": state}]}


def test_the_cache_and_reasoning_are_counted_in():
    turn = turns(FIXTURES / "opencode.json")[0]
    assert (turn.input_tokens, turn.cached_input_tokens, turn.output_tokens) == (90, 80, 10)
    assert (turn.model, turn.provider, turn.cost_usd) == ("gpt-5", "openai", 0.25)


def test_each_step_of_a_message_is_a_turn(export):
    events = events_with_turns(
        export(PROMPT, FAILED | {"parts": FAILED["parts"] + PASSED["parts"]})
    )
    assert (outline(events), events[3].total_tokens) == ("UTctc", 100)


def test_a_child_session_has_a_parent_and_no_person(export):
    events = events_with_turns(export(PROMPT, FAILED, parentID="ses_0"))
    assert (outline(events), events[0].parent_session_id) == ("Tc", "ses_0")


def test_compaction_and_its_nudge_are_no_person(export):
    parts = [{"type": "compaction"}, {"type": "text", "text": "Continue", "synthetic": True}]
    assert outline(events_with_turns(export(PROMPT | {"parts": parts}, FAILED))) == "Tc"


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (calling("read", status="error", error="No file"), ("No file", "error")),
        (calling("invalid", status="completed", output="No tool"), ("No tool", "error")),
        (calling("bash", status="running"), (None, None)),
        (
            calling("task", status="completed", output="id=ses_9", metadata={"sessionId": "ses_9"}),
            ("id=", "ok"),
        ),
    ],
)
def test_a_calls_state_gives_its_result(message, expected, export):
    assert [(call.output, call.status) for call in calls(export(message))] == [expected]


@pytest.mark.parametrize(("name", "expected"), [("APIError", "Tc!"), ("MessageAbortedError", "Tc")])
def test_a_request_fails_unless_a_person_ended_it(name, expected, export):
    info = PASSED["info"] | {"error": {"name": name, "data": {"message": "Overloaded"}}}
    assert outline(events_with_turns(export(FAILED, {"info": info, "parts": []}))) == expected


def test_a_bare_list_of_messages_and_the_printed_stream_give_the_same_calls(tmp_path):
    def summary(path):
        return [(call.session_id, call.output, call.status, call.tokens) for call in calls(path)]

    parts = FAILED["parts"] + PASSED["parts"]
    lines = [{"type": part["type"], "sessionID": "ses_1", "part": part} for part in parts]
    expected = summary(FIXTURES / "opencode.json")
    assert summary(write_document(tmp_path / "a.json", EXPORT["messages"])) == expected
    assert summary(write_lines(tmp_path / "b.jsonl", lines)) == expected


def test_joined_exports_stay_apart(tmp_path):
    other = EXPORT | {"info": EXPORT["info"] | {"id": "ses_2"}}
    found = calls(write_lines(tmp_path / "all.jsonl", [EXPORT, other]))
    assert sorted(call.session_id for call in found) == ["ses_1", "ses_1", "ses_2", "ses_2"]


def test_a_part_of_an_unknown_kind_that_may_be_a_call_is_reported(export):
    _, report = read(export(FAILED, PASSED | {"parts": [{"type": "tool-invocation"}]}))
    assert "tool-invocation" in report.warnings[0]


def test_version_2_writes_a_message_as_one_object(export):
    def step(second, state, **more):
        tool = {"type": "tool", "id": "c", "name": "shell", "time": {"created": second * 1000}}
        return {
            "type": "assistant",
            "model": {"id": "m", "providerID": "p"},
            "content": [tool | {"state": {"input": {"command": "ls"}} | state}],
            "tokens": {"input": 10, "output": 10, "cache": {"read": 80}},
            "cost": 0.25,
        } | more

    exited = {"content": [{"type": "text", "text": "No"}], "metadata": {"exit": 2}}
    aborted = {"error": {"type": "aborted", "message": "Stopped"}}
    path = export(
        {"type": "model-switched", "model": {"id": "m"}},
        {"type": "user", "text": "Go"},
        step(1772445605, {"status": "completed"} | exited),
        {"type": "synthetic", "text": "A job has ended"},
        step(1772445609, {"status": "error"} | aborted, **aborted),
        {"type": "assistant", "content": [], "error": {"type": "provider", "message": "Busy"}},
    )
    assert outline(events_with_turns(path)) == "Utctc!"
    assert [(call.tool, call.args, call.output, call.status, call.ts) for call in calls(path)] == [
        ("shell", {"command": "ls"}, "No", "error", 1772445605),
        ("shell", {"command": "ls"}, "Stopped", "error", 1772445609),
    ]
    first = turns(path)[0]
    assert (first.model, first.provider, first.total_tokens, first.cost_usd) == (
        "m",
        "p",
        100,
        0.25,
    )

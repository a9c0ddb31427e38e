import json
import random
import re

import pytest

from loopwarden.history.readers import Reading, values
from loopwarden.schemas import ModelTurn, ToolCall
from tests.support.data import DATA, needs
from tests.support.spans import actions
from tests.support.transcripts import (
    calls,
    events_with_turns,
    outline,
    read,
    turns,
    write_document,
    write_lines,
)

TRACE = {"id": "t1", "timestamp": "2026-03-02T10:00:00Z", "sessionId": "s", "bookmarked": False}
QUESTION = {"role": "user", "content": "Any owls?"}
ARGS = {"q": "owls"}


def observation(second, kind, trace="t1", **fields):
    time = f"2026-03-02T10:{second // 60:02}:{second % 60:02}"
    return {
        "id": f"o{second}",
        "traceId": trace,
        "type": kind,
        "parentObservationId": "o0" if second else None,
        "startTime": f"{time}.000Z",
        "endTime": f"{time}.500Z",
        "level": "DEFAULT",
    } | fields


def search(second, **fields):
    return observation(second, "TOOL", name="search", input=ARGS, **fields)


RUN = [
    observation(0, "AGENT", name="run", usageDetails={"input": 999}),
    observation(
        1,
        "GENERATION",
        model="gpt-4o",
        input=[QUESTION],
        output={"role": "assistant", "tool_calls": [{"id": "c", "name": "search", "args": ARGS}]},
        usageDetails={"input": 10, "input_cached_tokens": 80, "output": 5, "total": 95},
        costDetails={"input": 0.2, "output": 0.05, "total": 0.25},
    ),
    search(2, level="ERROR", statusMessage="Timed out"),
    search(3, output="Two owls"),
    observation(4, "GENERATION", level="ERROR", statusMessage="Overloaded"),
]


def as_row(record):
    """As an export to blob storage has it."""
    row = {re.sub("[A-Z]", r"_\g<0>", name).lower(): record[name] for name in record}
    row |= {name: row[name].replace("T", " ")[:-1] for name in ("start_time", "end_time")}
    row |= {name: json.dumps(row[name]) if name in row else "" for name in ("input", "output")}
    return row | {"session_id": "s", "provided_model_name": row.pop("model", "")}


BARE = [{name: each[name] for name in each if name not in ("input", "output")} for each in RUN]
SHAPES = {
    "download": [{"trace": TRACE, "observations": RUN}],
    "download with both lists": [{"trace": TRACE | {"observations": BARE}, "observations": RUN}],
    "trace of the API": [TRACE | {"observations": RUN[::-1]}],
    "session": [{"id": "s", "traces": [TRACE | {"observations": RUN}]}],
    "pages": [{"data": [each | {"sessionId": "s"}], "meta": {}} for each in RUN[::-1]],
    "rows": [*map(as_row, RUN[::-1])],
    "rows, then their trace": [*RUN, TRACE],
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("layout", ["lines", "document", "streamed"])
def test_every_shape_gives_the_same_run(shape, layout, tmp_path, monkeypatch):
    records, path = SHAPES[shape], tmp_path / "export"
    if layout == "streamed":
        monkeypatch.setattr(values, "_READ_WHOLE", 0)
    if layout == "lines":
        write_lines(path, records)
    else:
        write_document(path, records if records[1:] else records[0], sort_keys=True)
    reading = Reading([path], model_turns=True)
    _, turn, failed, found, overloaded = events = list(reading)
    assert (outline(events), {event.session_id for event in events}) == ("Utcc!", {"s"})
    assert (turn.model, turn.cost_usd, turn.ts) == ("gpt-4o", 0.25, 1772445601)
    assert (turn.input_tokens, turn.cached_input_tokens, turn.total_tokens) == (90, 80, 95)
    assert (failed.tool, failed.args, failed.status) == ("search", ARGS, "error")
    assert (failed.output, found.output, found.status) == ("Timed out", "Two owls", "ok")
    assert overloaded.text == "Overloaded"
    report = reading.report
    assert (list(report.formats), report.errors, report.warnings) == (["langfuse"], [], [])


FUNCTION = {"id": "c", "function": {"name": "search", "arguments": json.dumps(ARGS)}}
ITEM = {"type": "function_call", "call_id": "c", "name": "search", "arguments": json.dumps(ARGS)}
USE = {"type": "tool_use", "id": "c", "name": "search", "input": ARGS}
DEFINITION = {"role": "tool", "content": {"function": {"name": "search", "parameters": {}}}}
RESULT = {"role": "tool", "tool_call_id": "c", "content": "None"}
FORMS = {  # a generation's output, and what the next one's input ends with
    "openai": ({"choices": [{"message": {"tool_calls": [FUNCTION]}}]}, [RESULT]),
    "responses": ([ITEM], [{"type": "function_call_output", "call_id": "c", "output": "None"}]),
    "anthropic": (
        {"role": "assistant", "content": [USE]},
        [{"role": "user", "content": [{"type": "tool_result", "content": "None"}]}],
    ),
    "gemini": (
        {
            "content": {
                "role": "model",
                "parts": [{"functionCall": {"name": "search", "args": ARGS}}],
            }
        },
        [{"role": "user", "parts": [{"functionResponse": {"response": {"result": "None"}}}]}],
    ),
    "langchain": (
        {"type": "ai", "content": "", "additional_kwargs": {"tool_calls": [FUNCTION]}},
        [RESULT, DEFINITION],
    ),
    "langchain with anthropic": (
        {"role": "assistant", "content": [USE], "tool_calls": [FUNCTION]},
        [RESULT],
    ),
    "ai sdk": (
        [{"toolCallId": "c", "toolName": "search", "input": ARGS}],
        [{"role": "tool", "content": [{"type": "tool-result", "result": "None"}]}],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_loop_is_found_in_generations_alone(form, tmp_path):
    reply, results = FORMS[form]
    history = [QUESTION, {"role": "assistant", "content": ""}, *results]
    steps = [
        observation(n, "GENERATION", input=history if n > 1 else [QUESTION], output=reply)
        for n in range(1, 8)
    ]
    path = write_document(tmp_path / "t.json", {"trace": TRACE, "observations": steps})
    found = [(call.tool, call.args, call.output) for call in calls(path)]
    assert found == [("search", ARGS, "None")] * 6 + [("search", ARGS, None)]
    assert "stop" in actions(events_with_turns(path))


def test_each_trace_of_a_session_is_a_persons_turn(tmp_path):
    rows = [search(n, trace=f"t{n}", output="None", sessionId="s") for n in range(7, 0, -1)]
    events, _ = read(write_lines(tmp_path / "rows", rows))
    assert (outline(events), actions(events)) == ("c" + "Uc" * 6, [])


def test_a_call_from_before_the_type_tool_is_known_by_its_attributes(tmp_path):
    attributes = {"gen_ai.tool.name": "search", "gen_ai.tool.call.id": "c", "input.value": ARGS}
    older = [
        observation(1, "SPAN", name="tool", metadata=json.dumps({"attributes": attributes})),
        observation(2, "SPAN", name="running tool: search", input=ARGS),
        observation(3, "SPAN", name="search for files", input=ARGS),
    ]
    found = calls(write_document(tmp_path / "t.json", {"data": older}))
    assert [(call.tool, call.args) for call in found] == [("search", ARGS)] * 2


def test_a_generation_around_others_is_not_counted_again(tmp_path):
    usage = {"usage": {"input": 10, "output": 5}, "calculatedTotalCost": 0.25}
    nested = [observation(n, "GENERATION", output="Yes", **usage) for n in (0, 1, 2)]
    found = turns(write_lines(tmp_path / "rows", nested))
    assert [(turn.total_tokens, turn.cost_usd) for turn in found] == [(15, 0.25)] * 2


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([{"data": [TRACE | {"observations": ["o1"]}]}], "traces but no observations"),
        ([search(1), search(2) | {"traceId": None}], "observation without"),
        ([observation(1, "GENERATION", output={"do": {"tool": "ls"}})], "in an unknown form"),
    ],
)
def test_what_is_not_understood_is_said(records, message, tmp_path):
    _, report = read(write_lines(tmp_path / "rows", records))
    assert message in " ".join(report.errors + report.warnings)


def test_a_field_of_the_wrong_type_never_crashes_it(tmp_path):
    chance = random.Random(0)
    odd = [None, 7, -1e300, True, "", "x", "[{", [], [None], [{}], {}, {"type": []}]

    def spoiled(value):
        if chance.random() < 0.03:
            return chance.choice(odd)
        if isinstance(value, dict):
            return {key: spoiled(item) for key, item in value.items()}
        return [*map(spoiled, value)] if isinstance(value, list) else value

    steps = [
        observation(n, "GENERATION", input=[QUESTION, *results], output=reply, metadata={"a": 1})
        for n, (reply, results) in enumerate(FORMS.values(), 5)
    ]
    document, events = {"trace": TRACE, "observations": RUN + steps}, []
    for _ in range(150):
        events += events_with_turns(write_lines(tmp_path / "t", [spoiled(document)]))
    assert {ToolCall, ModelTurn} <= {*map(type, events)}


@needs("transcripts-2")
def test_a_real_download_gives_its_calls_turns_and_cost():
    path = DATA / "transcripts-2" / "langfuse.json"
    events = events_with_turns(path)
    assert [(call.status, call.agent) for call in calls(path)] == [("ok", "joke_agent")] * 3
    assert [turn.total_tokens for turn in turns(path)] == [338, 470, 516, 200]
    assert sum(turn.cost_usd for turn in turns(path)) == pytest.approx(0.00032265)
    assert actions(events) == []

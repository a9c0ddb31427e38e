import json
from collections import Counter

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider

from loopwarden.history.readers import Reading
from loopwarden.history.readers.otlp_events import SpanEvents
from loopwarden.history.readers.otlp_spans import spans_from_json
from tests.support.data import DATA, needs
from tests.support.spans import TRACE, export, pairs, span, tool_span


def calls(*spans, **options):
    return SpanEvents().read(spans_from_json(export(*spans, **options))).events


def tool_message(content, status="success"):
    return {"content": content, "id": "lc_1", "tool_call_id": "c1", "status": status}


DIALECTS = {
    "genai": {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "search",
        "gen_ai.tool.call.arguments": {"q": "x"},
        "gen_ai.tool.call.result": "found",
        "gen_ai.conversation.id": "s",
        "gen_ai.agent.name": "a",
    },
    "openinference": {
        "openinference.span.kind": "TOOL",
        "tool.name": "search",
        "input.value": '{"q": "x"}',
        "output.value": json.dumps({"type": "tool", "data": tool_message("found")}),
        "session.id": "s",
        "metadata": '{"lc_agent_name": "a"}',
    },
    "openllmetry langchain": {
        "traceloop.span.kind": "tool",
        "traceloop.entity.name": "search",
        "traceloop.entity.input": json.dumps(
            {"input_str": "…", "metadata": {"langgraph_step": 2}, "inputs": {"q": "x"}}
        ),
        "traceloop.entity.output": json.dumps(
            {"output": {"lc": 1, "kwargs": tool_message("found")}, "kwargs": {"tags": []}}
        ),
        "traceloop.association.properties.thread_id": "s",
        "traceloop.workflow.name": "a",
    },
    "openllmetry decorator": {
        "traceloop.span.kind": "tool",
        "traceloop.entity.name": "search",
        "traceloop.entity.input": '{"args": [], "kwargs": {"q": "x"}}',
        "traceloop.entity.output": '"found"',
        "gen_ai.conversation.id": "s",
        "traceloop.workflow.name": "a",
    },
    "vercel": {
        "ai.operationId": "ai.toolCall",
        "ai.toolCall.name": "search",
        "ai.toolCall.args": '{"q":"x"}',
        "ai.toolCall.result": '"found"',
        "ai.telemetry.metadata.sessionId": "s",
        "ai.telemetry.functionId": "a",
    },
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_gives_the_same_call(dialect):
    (call,) = calls(span(1, DIALECTS[dialect]))
    assert (call.session_id, call.agent, call.tool) == ("s", "a", "search")
    assert (call.args, call.output, call.status) == ({"q": "x"}, "found", "ok")
    assert (call.id, call.ts) == (f"{TRACE}:0000000000000001", 1_800_000_001)


@pytest.mark.parametrize("hidden", [None, "__REDACTED__"])
def test_hidden_arguments_and_results_are_unknown(hidden):
    (call,) = calls(
        span(1, DIALECTS["openinference"] | {"input.value": hidden, "output.value": hidden})
    )
    assert (call.args, call.output) == (None, None)


def test_the_session_comes_from_the_span_then_the_resource_then_the_trace():
    found = calls(tool_span(1), tool_span(2, session=None), resource={"session.id": "r"})
    assert [call.session_id for call in found] == ["s", "r"]
    assert calls(tool_span(1, session=None))[0].session_id == TRACE


@pytest.mark.parametrize(
    ("fields", "output"),
    [
        ({"status": {"code": 2, "message": "boom"}}, "boom"),
        ({"status": {"code": "STATUS_CODE_ERROR"}}, None),
        (
            {"status": {"code": 2}, "events": [{"attributes": pairs({"exception.message": "no"})}]},
            "no",
        ),
    ],
)
def test_a_failure_is_an_error_with_its_message(fields, output):
    (call,) = calls(tool_span(1, **fields))
    assert (call.status, call.output) == ("error", output)


def test_calls_come_in_order_and_once():
    assert [call.ts % 10 for call in calls(*map(tool_span, (3, 1, 2, 1)))] == [1, 2, 3]


def test_a_collectors_file_is_read_past_a_bad_line(tmp_path):
    lines = [export(tool_span(1)), {"resourceSpans": [7]}, export(tool_span(1), tool_span(2))]
    path = tmp_path / "traces.jsonl"
    path.write_text("".join(json.dumps(line) + "\r\n" for line in lines), encoding="utf-8-sig")
    reading = Reading([str(path)])
    assert len(list(reading)) == 2
    (warning,) = reading.report.warnings
    assert "traces.jsonl:2" in warning and "resourceSpans" in warning


def test_a_protobuf_file_from_the_real_sdk_is_read(tmp_path):
    real = TracerProvider().get_tracer("t").start_span("s", attributes=DIALECTS["vercel"])
    real.end()
    path = tmp_path / "traces.pb"
    path.write_bytes(encode_spans([real]).SerializeToString())
    assert [(call.tool, call.args) for call in Reading([str(path)])] == [("search", {"q": "x"})]


@needs("transcripts")
def test_recorded_exports_give_their_counts_and_their_repeats():
    folder = DATA / "transcripts"
    expected = map(json.loads, (folder / "expected.jsonl").read_text().splitlines())
    files = [each for each in expected if each["format"] == "otlp"]
    assert files
    for each in files:
        found = list(Reading([str(folder / each["file"])]))
        assert Counter(call.tool for call in found) == each["tools"], each["file"]
        if each["origin"] == "recorded":
            assert len({repr((call.args, call.output)) for call in found[:3]}) == 1
            assert [call.status for call in found] == ["ok", "ok", "ok", "error"]

"""Whose spans they are: the session, the agent, and where a person spoke."""

import json

import pytest

from loopwarden.history.readers.otlp_events import SpanEvents
from loopwarden.history.readers.otlp_spans import spans_from_json
from tests.support.spans import ROOT, TRACE, actions, chat, export, read, span, tool_span, under
from tests.support.transcripts import outline, write_lines
from tests.support.transcripts import read as read_file

TRACES = [f"{number:032x}" for number in range(1, 8)]
ADK = {"gcp.vertex.agent.event_id": "e"}


def lookups(traces, **fields):
    return [[tool_span(n, trace=trace, **fields)] for n, trace in enumerate(traces, 1)]


def test_each_run_on_a_thread_is_a_persons_turn_without_model_spans(tmp_path):
    batches = lookups(TRACES, parentSpanId=ROOT)
    from_file, _ = read_file(write_lines(tmp_path / "t", [export(*each) for each in batches]))
    for events in (read(*batches), from_file):
        assert (outline(events), actions(events)) == ("c" + "Uc" * 6, [])


def test_so_it_is_where_the_models_content_is_off():
    batches = [
        [
            chat(3 * n, trace=t),
            tool_span(3 * n + 1, trace=t, parentSpanId=ROOT),
            chat(3 * n + 2, trace=t),
        ]
        for n, t in enumerate(TRACES[:3])
    ]
    assert outline(read(*batches)) == "?c?U?c?U?c?"


@pytest.mark.parametrize(
    "batches",
    [
        lookups([TRACE] * 7, parentSpanId=ROOT),
        lookups(TRACES[:2] * 5, parentSpanId=ROOT),
        lookups(TRACES),
    ],
    ids=["in one run", "in two runs at once", "with no span around the calls"],
)
def test_a_loop_is_still_stopped(batches):
    assert "stop" in actions(read(*batches))


def adk_call(number, parent):
    return tool_span(number, session=None, more=ADK, **under(parent))


def test_a_call_joins_the_session_that_a_later_model_span_names():
    events = read([adk_call(2, 90)], [chat(1, parent=90)], [adk_call(4, 90)], [chat(3, parent=90)])
    assert (outline(events), {event.session_id for event in events}) == ("?cc?", {"s"})


def test_a_subagents_session_is_not_taken_for_its_callers():
    inner = [[adk_call(4, 91)], [chat(3, session="inner", parent=91)]]
    events = read(*inner, [adk_call(2, 90)], [chat(1, parent=90)])
    assert [event.session_id for event in events] == ["inner", "inner", "s", "s"]


def test_a_session_that_only_a_step_names_is_waited_for():
    step = span(90, {"ai.settings.context.sessionId": "s"}, parentSpanId=ROOT)
    first = chat(1, session=None, parent=90), tool_span(2, None, **under(90))
    events = read([first[0]], [first[1]], [step], [chat(3, session=None, parent=91)])
    assert [event.session_id for event in events] == ["s"] * 3


def test_the_wait_ends_at_the_second_step_or_after_ten_seconds():
    first, second = (spans_from_json(export(tool_span(n, None, **under(90)))) for n in (1, 2))
    reader = SpanEvents()
    assert reader.read(first).events == []
    assert [call.session_id for call in reader.read(second).events] == [TRACE] * 2
    reader = SpanEvents()
    assert reader.read(first, now=100).events + reader.read_overdue(109).events == []
    assert [call.session_id for call in reader.read_overdue(110).events] == [TRACE]


def test_what_waits_is_bounded():
    reader, released = SpanEvents(), 0
    for number in range(70):
        large = tool_span(1, None, "x" * 2**20, trace=f"{number:032x}", **under(90))
        released += len(reader.read(spans_from_json(export(large))).events)
    assert (released, len(reader.finish().events)) == (7, 63)


@pytest.mark.parametrize(
    ("attributes", "agent"),
    [
        ({}, "shop"),
        ({"traceloop.workflow.name": "finder"}, "finder"),
        ({"traceloop.association.properties.lc_agent_name": "finder"}, "finder"),
    ],
)
def test_no_agent_is_named_langgraph(attributes, agent):
    call = tool_span(1, more={"traceloop.workflow.name": "LangGraph"} | attributes, **under(0))
    names = {"gen_ai.agent.name": "LangGraph", "gen_ai.agent.id": "run-1"}
    (event,) = read(export(span(0, names), call, resource={"service.name": "shop"}))
    assert event.agent == agent


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "finder"},
        {
            "openinference.span.kind": "CHAIN",
            "metadata": json.dumps({"ls_integration": "langgraph"}),
        },
    ],
)
def test_a_name_on_the_span_around_a_run_holds_once_that_has_come(attributes):
    call, root = tool_span(1, **under(0)), span(0, attributes, name="finder")
    assert [event.agent for event in read([call, root])] == ["finder"]
    later = tool_span(2, trace=TRACES[0], **under(0))
    assert [event.agent for event in read([call], [root], [later])] == [None, "finder", "finder"]


def test_a_cost_on_the_model_span_counts_once():
    model = span(1, {"gen_ai.operation.name": "chat", "operation.cost": 0.25}, **under(0))
    agent = span(0, {"gen_ai.operation.name": "invoke_agent", "operation.cost": 0.25})
    assert [turn.cost_usd for turn in read([model], [agent])] == [0.25]


@pytest.mark.parametrize(
    ("namespace", "generations"),
    [
        ("tools:a", 0),
        ("research:a|tools:b", 0),
        ("my_tools:a|tools:b", 0),
        ("tools:a|tools:b", 1),
        ("tools:a|1|research:b|tools:c", 1),
        ("tools:a|tools:b|tools:c", 2),
    ],
)
def test_a_graph_that_a_tool_runs_is_a_child_session(namespace, generations):
    metadata = json.dumps({"langgraph_checkpoint_ns": namespace})
    (call,) = read([tool_span(1, more={"metadata": metadata})])
    assert call.session_id.count("/") == generations
    assert call.parent_session_id == (call.session_id.rpartition("/")[0] or None)

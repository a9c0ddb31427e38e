"""Each call counts once, whether it has several spans or none."""

from itertools import permutations

import pytest

from loopwarden.history.readers.otlp_events import SpanEvents
from loopwarden.history.readers.otlp_spans import spans_from_json
from loopwarden.schemas import ToolCall
from tests.support.data import DATA, needs
from tests.support.spans import (
    START,
    actions,
    chat,
    export,
    read,
    server_span,
    span,
    tool_span,
    under,
)
from tests.support.transcripts import events_with_turns, outline

MCP = {"mcp.method.name": "tools/call"}
ARGS = {"q": "x"}
OTHER_TRACE = "a" * 32


def calls(*batches):
    return [event for event in read(*batches) if type(event) is ToolCall]


def of_server(*spans):
    return export(*spans, resource={"service.name": "archive"})


def until(second):
    return {"endTimeUnixNano": str(START + second * 10**9)}


def mcp_call(first):
    """The spans of a framework, an MCP client, its transport and a server, in exports."""
    return [
        [tool_span(first, **under(0))],
        [tool_span(first + 1, None, None, more=MCP, **under(first))],
        [span(first + 2, MCP, **under(first + 1))],
        of_server(server_span(first + 3, **under(first + 2))),
    ]


def test_an_mcp_call_counts_once_in_whatever_order_its_spans_come():
    for order in permutations(mcp_call(1)):
        assert [(call.session_id, call.args) for call in calls(*order)] == [("s", ARGS)]


@pytest.mark.parametrize("late", [0, 3])
def test_the_servers_spans_hide_no_loop(late):
    steps = [mcp_call(10 * number) for number in range(1, 7)]
    first = [batch for step in steps for batch in step[::-1] if batch is not step[late]]
    events = read(*first, *(step[late] for step in steps))
    assert (outline(events), actions(events)) == ("c" * 6, ["warn", "stop"])


def test_a_server_span_with_no_twin_counts_after_its_wait():
    reader = SpanEvents()
    assert reader.read(spans_from_json(of_server(server_span(1, **under(90))))).events == []
    assert [call.agent for call in reader.read_overdue(10).events] == ["archive"]
    assert len(reader.read(spans_from_json(of_server(server_span(2)))).events) == 1


def test_so_does_one_beside_a_pair():
    assert len(calls(*mcp_call(1), of_server(server_span(7, **under(90))))) == 2


def test_a_twin_gives_its_content_to_a_client_span_that_has_none():
    server = of_server(server_span(2, args='{"q": "x"}', **under(1)))
    (call,) = calls(server, [tool_span(1, args=None, **under(0))])
    assert (call.session_id, call.args) == ("s", ARGS)


@pytest.mark.parametrize("args", [None, '{"q": "x"}'])
def test_a_client_span_after_the_wait_counts_only_if_it_tells_more(args):
    reader = SpanEvents()
    reader.read(spans_from_json(of_server(server_span(2, "s", args, **under(1)))))
    assert len(reader.read_overdue(10).events) == 1
    late = reader.read(spans_from_json(export(tool_span(1, **under(0)))), now=11)
    assert len(late.events) == (args is None)


def test_twins_are_found_by_time_where_no_parent_links_them():
    client = [tool_span(1, **under(0), **until(9))]
    assert len(calls(of_server(server_span(3, **under(90), **until(4))), client)) == 1
    server = of_server(server_span(3, trace=OTHER_TRACE, **under(2), **until(4)))
    assert len(calls(server, [span(2, MCP, trace=OTHER_TRACE, **until(5))], client)) == 1


def test_calls_inside_a_call_are_calls_of_their_own():
    agent = span(2, {"gen_ai.operation.name": "invoke_agent"}, **under(1))
    nested = [tool_span(3, **under(2)), tool_span(4, args='{"q": "y"}', **under(1))]
    assert len(calls([*nested, agent, tool_span(1, **under(0))])) == 3


def asking(step, **fields):
    """The model's request number `step`. Each shows the last result, and asks for the same call."""
    call = {"type": "tool_call", "id": f"c{step}", "name": "search", "arguments": ARGS}
    result = {"type": "tool_call_response", "id": f"c{step - 1}", "response": "None"}
    return chat(10 * step, ["Go", call, result] if step > 1 else ["Go"], call, **fields)


def test_a_loop_is_found_in_model_spans_alone():
    events = read(*([asking(step)] for step in range(1, 8)))
    assert (outline(events), actions(events)) == ("U" + "tc" * 7, ["warn", "stop"])
    assert [(call.args, call.output) for call in events[2:5:2]] == [(ARGS, "None")] * 2


def test_so_it_is_where_each_request_is_a_trace_with_no_session():
    events = read(*([asking(n, session=None, parent=None, trace=f"{n:032x}")] for n in range(1, 8)))
    assert (outline(events), actions(events)) == ("U" + "tc" * 7, ["warn", "stop"])
    assert {event.session_id for event in events} == {f"{1:032x}"}


@pytest.mark.parametrize("tool", ["search", "archive.find"])
def test_a_tool_span_is_never_doubled_by_the_reply_that_asked_for_it(tool):
    ran = [tool_span(number, more={"gen_ai.tool.name": tool}, **under(0)) for number in (11, 21)]
    answer = chat(30, ["Go", "", {"type": "tool_call_response", "id": "c2"}], "Done")
    for order in permutations([asking(1), ran[0], ran[1], asking(2)]):
        assert len(calls(*([each] for each in order), [answer], [span(0, {})])) == 2


def test_nor_if_it_names_another_session():
    assert len(calls([asking(1)], [tool_span(11, "other", **under(0))], [span(0, {})])) == 1


def test_nor_if_only_its_id_links_it():
    call = tool_span(11, None, more={"gen_ai.tool.call.id": "c1"}, trace=OTHER_TRACE)
    assert len(calls([asking(1, session=None, parent=None)], [call])) == 1


def test_a_model_that_a_tool_asks_does_not_end_the_call():
    inner = chat(12, ["Sum this up"], "Owls", parent=11)
    (call,) = calls([asking(1)], [inner], [tool_span(11, args='"own"', **under(0))])
    assert call.args == "own"


def test_the_models_messages_tell_what_a_server_span_does_not():
    steps = [([asking(n)], of_server(server_span(10 * n + 1, **under(0)))) for n in range(1, 8)]
    events = read(*(batch for step in steps for batch in step))
    assert (outline(events), actions(events)) == ("U" + "tc" * 7, ["warn", "stop"])


def test_among_tool_spans_a_call_with_none_counts_if_it_got_a_result():
    events = read([asking(1)], [tool_span(11, **under(0))], [asking(2)], [asking(3)])
    assert outline(events) == "Utctct"


def test_a_classifier_that_answers_with_a_call_is_no_loop():
    label = {"type": "tool_call", "name": "Label", "arguments": {"spam": True}}
    events = read(*([chat(n, [f"Mail {n}"], label)] for n in range(1, 12)))
    assert (outline(events).count("c"), actions(events)) == (11, [])


def test_arguments_that_are_nested_too_deeply_are_refused():
    deep = "[" * 1000 + "]" * 1000
    asks = chat(2, reply={"type": "tool_call", "name": "search", "arguments": deep}, session="t")
    reader = SpanEvents()
    batch = reader.read(spans_from_json(export(tool_span(1, args=deep), asks)))
    assert len(batch.refusals + reader.finish().refusals) == 2


@needs("transcripts-2")
def test_a_real_export_with_model_spans_only_gives_its_calls():
    events = events_with_turns(DATA / "transcripts-2" / "otlp-model-spans-only.json")
    search, answer = (event for event in events if type(event) is ToolCall)
    assert (search.tool, answer.tool, actions(events)) == ("web_search", "final_answer", [])
    assert "Search Results" in search.output

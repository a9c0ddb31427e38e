import pytest

from loopwarden.schemas import ModelTurn
from tests.support.spans import TRACE, chat, export, message, read, span, tool_span
from tests.support.transcripts import events_with_turns, outline, write_lines

FAILED = {"status": {"code": 2, "message": "Refused"}}
CALL = {"type": "tool_call", "name": "search", "arguments": {}}


DIALECTS = {
    "genai": {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "p",
        "gen_ai.request.model": "alias",
        "gen_ai.response.model": "m",
        "gen_ai.usage.input_tokens": 90,
        "gen_ai.usage.cache_read.input_tokens": 80,
        "gen_ai.usage.output_tokens": 5,
        "gen_ai.input.messages": [message("user", "Hi")],
        "gen_ai.output.messages": [
            {"parts": [{"type": "reasoning", "content": "Hm"}, {"type": "text", "content": "Yes"}]}
        ],
    },
    "openinference": {
        "openinference.span.kind": "LLM",
        "llm.provider": "p",
        "llm.model_name": "m",
        "llm.token_count.prompt": 90,
        "llm.token_count.prompt_details.cache_read": 80,
        "llm.token_count.completion": 5,
        "llm.input_messages.10.message.role": "user",
        "llm.input_messages.9.message.role": "assistant",
        "llm.output_messages.0.message.contents.0.message_content.type": "reasoning",
        "llm.output_messages.0.message.contents.0.message_content.text": "Hm",
        "llm.output_messages.0.message.contents.1.message_content.type": "text",
        "llm.output_messages.0.message.contents.1.message_content.text": "Yes",
    },
    "openllmetry": {
        "llm.request.type": "chat",
        "gen_ai.system": "p",
        "gen_ai.request.model": "m",
        "gen_ai.usage.prompt_tokens": 90,
        "gen_ai.usage.cache_read_input_tokens": 80,
        "gen_ai.usage.completion_tokens": 5,
        "gen_ai.prompt.0.role": "user",
        "gen_ai.completion.0.content": "<think>Hm</think>Yes",
    },
    "vercel": {
        "ai.operationId": "ai.streamText.doStream",
        "ai.model.provider": "p",
        "ai.model.id": "m",
        "ai.usage.inputTokens": 90,
        "ai.usage.cachedInputTokens": 80,
        "ai.usage.outputTokens": 5,
        "ai.prompt.messages": '[{"role": "user", "content": "Hi"}]',
        "ai.response.text": "Yes",
        "ai.response.reasoning": "Hm",
    },
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_gives_the_same_turn(dialect):
    _, turn = events = read([span(1, DIALECTS[dialect])])
    assert outline(events) == "UT"
    assert (turn.text, turn.status, turn.model, turn.provider) == ("Yes\nHm", "ok", "m", "p")
    assert (turn.total_tokens, turn.cached_input_tokens, turn.session_id) == (95, 80, TRACE)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (None, "?"),
        ("__REDACTED__", "?"),
        ({"type": "text"}, "?"),
        ({"type": "tool_call", "name": "search"}, "?c"),
        (CALL, "tc"),
        ({"type": "text", "content": ""}, "t"),
    ],
)
def test_text_is_empty_only_where_it_would_have_been_recorded(reply, expected):
    assert outline(read([chat(1, reply=reply)])) == expected


def test_a_failed_request_has_its_error_and_its_retries_are_no_persons():
    events = read([chat(number, ["Hi"], **FAILED) for number in (1, 2, 3)])
    assert (outline(events), events[-1].text) == ("U!!!", "Refused")


@pytest.mark.parametrize("traces", [[TRACE] * 3, ["a" * 32, "b" * 32, "c" * 32]])
def test_a_chat_has_a_person_before_each_reply(traces):
    said = ["Thanks", "Sure", "Thanks", "Sure", "Thanks"]
    batches = [[chat(n, said[: 2 * n + 1], "Sure", trace=each)] for n, each in enumerate(traces)]
    assert outline(read(*batches)) == "UTUTUT"


def test_so_has_one_whose_inputs_are_hidden():
    assert outline(read([chat(n, reply="Sure", trace=f"{n:032x}") for n in (1, 2, 3)])) == "TUTUT"


def test_a_model_that_goes_on_by_itself_has_none():
    assert outline(read([chat(1, ["Go"], "Soon"), chat(2, ["Go", "Soon"], "Soon")])) == "UTT"


def test_results_in_the_users_role_and_an_agents_own_prompts_are_no_persons():
    spans = [chat(1, ["Go"], "Act"), tool_span(2), chat(3, ["Go", "Act", "Observed"], "Act")]
    spans += [tool_span(4), chat(5, ["Rate mail 1"], "Spam"), chat(6, ["Rate mail 2"], "Spam")]
    assert outline(read(spans)) == "UTcTc??"


def test_replies_whose_calls_are_not_seen_are_not_empty_ones():
    nameless = CALL | {"name": None}
    assert outline(read(*([chat(n, reply=nameless)] for n in (1, 2, 3)))) == "t??"


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("inner_tokens", [10, None])
def test_tokens_count_once_among_nested_spans(together, inner_tokens):
    agent = span(0, {"gen_ai.operation.name": "invoke_agent", "gen_ai.usage.input_tokens": 999})
    between = span(2, {}, parentSpanId=f"{1:016x}")
    spans = [chat(3, reply="Yes", tokens=inner_tokens, parent=2), between, chat(1, parent=0), agent]
    events = read(spans) if together else read(*([each] for each in spans))
    assert sum(turn.total_tokens or 0 for turn in events) == 10
    assert outline(events) == ("T" if together or inner_tokens else "T?")


def test_a_model_that_a_tool_asks_is_a_turn_of_its_own():
    tool = tool_span(2, parentSpanId=f"{1:016x}")
    assert outline(read([chat(3, reply="Yes", parent=2), tool, chat(1, reply=CALL)])) == "tcT"


@pytest.mark.parametrize(("of_turns", "of_calls"), [(None, "s"), ("s", None)])
def test_turns_join_the_session_of_their_calls(of_turns, of_calls):
    spans = [chat(1, reply=CALL, session=of_turns), tool_span(2, of_calls)]
    events = read(spans, [chat(3, reply="Done", session=of_turns)])
    assert (outline(events), {e.session_id for e in events}) == ("tcT", {"s"})


def test_a_first_turn_with_no_session_waits_for_its_call_or_the_end_of_the_file(tmp_path):
    first = chat(1, reply=CALL, session=None)
    events = read([first], [tool_span(2)])
    assert (outline(events), events[0].session_id, events[0].total_tokens) == ("tc", "s", 10)
    assert outline(events_with_turns(write_lines(tmp_path / "t", [export(first)]))) == "tc"


@pytest.mark.parametrize("dialect", DIALECTS)
def test_an_attribute_of_the_wrong_shape_loses_no_turn(dialect):
    deep = '[{"role": "user", "parts": ' + "[" * 400 + "]" * 400 + "}]"
    odd = [7, -1.5, "", "[{", [7], {"a": []}, deep, '[{"role": [], "parts": [{"type": {}}]}]']
    for name in list(DIALECTS[dialect])[1:]:
        for value in odd:
            assert type(read([span(1, DIALECTS[dialect] | {name: value})])[-1]) is ModelTurn

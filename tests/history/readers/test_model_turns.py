"""A model's replies in transcripts."""

import pytest

from loopwarden.client.pricing import Price, Prices
from loopwarden.history.readers import Reading
from loopwarden.schemas import ModelTurn, ToolCall, UserTurn
from tests.support.data import DATA, needs
from tests.support.transcripts import (
    FIXTURES,
    SAMPLES,
    events_with_turns,
    outline,
    read,
    sample,
    turns,
    write_document,
    write_lines,
)

TRANSCRIPTS = [name for name in SAMPLES if name != "events.jsonl"]
CALL = {"role": "assistant", "tool_calls": [{"id": "call_" + "x" * 20, "function": {"name": "ls"}}]}
RESULT = {"role": "tool", "tool_call_id": "call_" + "x" * 20, "content": "a.py"}


def user(text):
    return {"role": "user", "content": text}


def model(text):
    return {"role": "assistant", "content": text}


def claude(message_id, *blocks, **fields):
    return {"type": "assistant", "message": {"id": message_id, "content": blocks} | fields}


def codex(*payloads):
    kinds = {"token_count": "event_msg", "error": "event_msg", None: "turn_context"}
    return [{"type": kinds.get(p.get("type"), "response_item"), "payload": p} for p in payloads]


def codex_total(given, cached, output):
    total = {"input_tokens": given, "cached_input_tokens": cached, "output_tokens": output}
    return {"type": "token_count", "info": {"total_token_usage": total}}


def assert_spend_moves_to_the_turns(path):
    events, without = events_with_turns(path), read(path)[0]
    calls = [event for event in events if isinstance(event, ToolCall)]
    assert {(call.tokens, call.cost_usd) for call in calls} == {(None, None)}
    assert sum(turn.total_tokens or 0 for turn in turns(path)) == sum(
        event.tokens or 0 for event in without if isinstance(event, ToolCall)
    )
    assert outline(events).lstrip("U")[0] in "Tt"
    assert not any(isinstance(event, ModelTurn) for event in without)


@pytest.mark.parametrize("name", TRANSCRIPTS)
def test_a_reply_comes_before_its_calls_and_alone_holds_its_tokens(name):
    assert_spend_moves_to_the_turns(FIXTURES / name)
    for events in (events_with_turns(FIXTURES / name), read(FIXTURES / name)[0]):
        assert [event.seq for event in events] == [*range(len(events))]


@needs("transcripts")
def test_so_it_is_in_recorded_transcripts():
    paths = [p for p in (DATA / "transcripts").glob("*/*") if p.parent.name != "hook-payloads"]
    assert paths
    for path in paths:
        assert_spend_moves_to_the_turns(path)


def test_the_lines_of_a_claude_code_message_are_one_priced_turn(tmp_path):
    usage = {
        "input_tokens": 100,
        "cache_read_input_tokens": 800,
        "cache_creation_input_tokens": 100,
    }
    blocks = (
        {"type": "thinking", "thinking": "Why?"},
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "id": "t", "name": "Bash", "input": {}},
    )
    lines = [
        claude("m", block, model="mine", usage=usage | {"output_tokens": so_far})
        for block, so_far in zip(blocks, (1, 1, 50), strict=True)
    ]
    prices = Prices({"mine": Price(input=10, cached_input=1, output=100)})
    turn, _ = Reading([write_lines(tmp_path / "s", lines)], model_turns=True, prices=prices)
    assert (turn.text, turn.model) == ("Looking.\nWhy?", "mine")
    assert (turn.input_tokens, turn.cached_input_tokens, turn.output_tokens) == (1000, 800, 50)
    assert turn.cost_usd == pytest.approx(0.0078)


def test_claude_code_errors_are_failed_turns_and_its_own_fillers_are_none(tmp_path):
    def own(text):
        return claude(text, {"type": "text", "text": text}, model="<synthetic>")

    retried = {"type": "system", "subtype": "api_error", "error": {"formatted": "529 Overloaded"}}
    lines = [retried, own("API Error: 400") | {"isApiErrorMessage": True}, own("No response.")]
    assert [(t.status, t.text, t.model) for t in turns(write_lines(tmp_path / "s", lines))] == [
        ("error", "529 Overloaded", None),
        ("error", "API Error: 400", None),
    ]


@pytest.mark.parametrize("usage_first", [False, True])
def test_codex_running_totals_become_each_replys_own(tmp_path, usage_first):
    thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]}
    said = {"type": "message", "role": "assistant", "content": [{"text": "Looking."}]}
    call = {"type": "function_call", "name": "ls", "arguments": "{}", "call_id": "c"}
    output = {"type": "function_call_output", "call_id": "c", "output": "a.py"}
    first, second = codex_total(100, 0, 10), codex_total(250, 90, 30)
    items = [thought, said, call, first, output, first, said, second]
    if usage_first:
        items = [first, thought, said, call, output, second, said]
    path = write_lines(tmp_path / "s", codex({"model": "gpt-5"}, *items))
    assert outline(events_with_turns(path)) == "TcT"
    assert [(t.text, t.model, t.input_tokens, t.cached_input_tokens) for t in turns(path)] == [
        ("Looking.\nHm.", "gpt-5", 100, None),
        ("Looking.", "gpt-5", 150, 90),
    ]


def test_codex_empty_replies_and_errors_are_turns(tmp_path):
    items = [codex_total(10, 0, 0), codex_total(20, 0, 0), {"type": "error", "message": "Refused"}]
    assert outline(events_with_turns(write_lines(tmp_path / "s", codex(*items)))) == "tt!"


def test_a_gptme_turn_is_the_text_around_its_calls(tmp_path):
    lines = sample("gptme.jsonl")
    lines[2]["content"] = "<think>Which fail?</think>\nTesting.\n```shell\npytest\n```"
    texts = [turn.text for turn in turns(write_lines(tmp_path / "s", lines))]
    assert texts == ["Testing.\nWhich fail?", "", "", "Run it with:\n```bash\npytest\n```"]


def test_a_recorded_cost_is_preferred_and_a_step_without_a_model_is_no_turn(tmp_path):
    run = sample("atif.json")
    run["agent"]["model_name"] = "gpt-4o"
    del run["steps"][3]["metrics"]["cost_usd"]
    recorded, priced = turns(write_document(tmp_path / "a.json", run))
    assert recorded.cost_usd == 0.25 and 0 < priced.cost_usd < 0.01
    run["steps"][3]["llm_call_count"] = 0
    assert outline(events_with_turns(write_document(tmp_path / "a.json", run))) == "Utcc"


def test_openhands_messages_are_turns_with_the_usage_reported_before_them(tmp_path):
    def reply(total):
        usage = {"model_name": "m", "accumulated_token_usage": {"prompt_tokens": total}}
        stats = {"key": "stats", "value": {"usage_to_metrics": {"agent": usage}}}
        message = {"kind": "MessageEvent", "source": "agent", "llm_message": model("Done")}
        return [stats | {"kind": "ConversationStateUpdateEvent"}, message]

    found = turns(write_lines(tmp_path / "s", reply(10) + reply(30)))
    assert [(t.text, t.model, t.input_tokens) for t in found] == [
        ("Done", "m", n) for n in (10, 20)
    ]


@pytest.mark.parametrize("step", [1, 2, 3])
def test_logged_requests_give_each_reply_once(tmp_path, step):
    history = [user("a"), model("1"), user("b"), model("2"), user("c"), CALL, RESULT]
    history += [model("3"), model("3"), user("d"), model("4")]
    log = [{"messages": history[:end]} for end in (*range(1, len(history), step), None, None)]
    events = events_with_turns(write_lines(tmp_path / "log", log))
    assert (outline(events), len({event.session_id for event in events})) == ("UTUTUtcTTUT", 1)


def test_conversations_that_open_alike_stay_whole_and_apart(tmp_path):
    chats = [{"messages": [model("Hello"), user(name), model("Bye")]} for name in "ab"]
    found = sorted((t.session_id, t.text) for t in turns(write_lines(tmp_path / "log", chats)))
    assert found == [(name, text) for name in ("log", "log:2") for text in ("Bye", "Hello")]


def test_the_items_of_a_response_are_one_turn(tmp_path):
    items = [{"type": "reasoning", "summary": [{"text": "Hm."}]}, model("Both.")]
    items += ({"type": "function_call", "name": "ls", "call_id": name} for name in "ab")
    path = write_document(tmp_path / "m", items)
    assert (outline(events_with_turns(path)), turns(path)[0].text) == ("Tcc", "Both.\nHm.")


@pytest.mark.parametrize(
    "messages",
    [
        [model([{"type": "tool-call", "toolName": "ls"}])],
        [model("Looking") | {"toolCalls": [{"name": "ls"}]}],
        [model("CALL ls"), RESULT],
    ],
)
def test_a_file_whose_calls_are_not_understood_is_no_session(tmp_path, messages):
    reading = Reading([write_lines(tmp_path / "m", [user("Go"), *messages * 9])], model_turns=True)
    assert list(reading) == []
    assert len(reading.report.errors + reading.report.warnings) == 1


def test_a_reply_that_is_only_an_image_is_not_empty(tmp_path):
    [turn] = turns(write_lines(tmp_path / "m", [model([{"type": "image", "source": {}}])]))
    assert turn.text is None


def test_event_files_are_priced_where_they_have_no_cost(tmp_path):
    turn = {"type": "model_turn", "session_id": "s", "model": "gpt-4o", "input_tokens": 10**6}
    events, _ = read(write_lines(tmp_path / "e", [turn, turn | {"cost_usd": 0}]))
    assert [event.cost_usd for event in events] == [2.5, 0]


def test_a_last_reply_that_is_nested_too_deep_is_skipped_alone(tmp_path):
    deep = '{"role": "assistant", "tool_calls": [{"args": ' + "[" * 400 + "]" * 400 + "}]}"
    path = write_lines(tmp_path / "m", [model("Hello")])
    path.write_text(path.read_text() + deep)
    assert [turn.text for turn in turns(path)] == ["Hello"]


@pytest.mark.parametrize(
    ("note", "line"),
    [
        ("<system-reminder>", lambda message: {"type": "user", "message": message}),
        ("<environment_context>", lambda message: {"type": "response_item", "payload": message}),
    ],
    ids=["claude-code", "codex"],
)
def test_a_person_is_heard_after_a_note_of_the_program_in_the_same_message(tmp_path, note, line):
    def said(*texts):
        blocks = [{"type": "text", "text": text} for text in texts]
        return line({"type": "message", "role": "user", "content": blocks})

    path = write_lines(tmp_path / "chat.jsonl", [said(note, note), said(note, "Next, please")])
    assert [type(event) for event in events_with_turns(path)] == [UserTurn]

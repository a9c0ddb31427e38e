"""Requests, responses and logs of the Responses, Bedrock and Gemini APIs."""

import json

import pytest

from tests.support.transcripts import (
    calls,
    events_with_turns,
    outline,
    read,
    sample,
    turns,
    write_lines,
)

ASK = {"role": "user", "content": "Go"}


@pytest.fixture
def log(tmp_path):
    return lambda *records: write_lines(tmp_path / "log", records)


def seen(path):
    return [(call.tool, call.args, call.output, call.status) for call in calls(path)]


def gemini(role, *parts):
    return {"role": role, "parts": parts}


def asks(name, **more):
    return {"functionCall": {"name": name, "args": {}} | more}


def tells(name, response, **more):
    return {"functionResponse": {"name": name, "response": response} | more}


def candidate(*parts, **more):
    usage = {"promptTokenCount": 60, "candidatesTokenCount": 10, "thoughtsTokenCount": 30}
    return {"candidates": [{"content": gemini("model", *parts)}], "usageMetadata": usage} | more


SHELL_FAILURE = [{"stderr": "no", "outcome": {"type": "exit", "exit_code": 2}}]


@pytest.mark.parametrize(
    ("call", "result", "expected"),
    [
        (
            {"type": "web_search_call", "id": "w", "action": {"query": "q"}},
            None,
            ("web_search", {"query": "q"}, None, None),
        ),
        (
            {"type": "mcp_call", "id": "m", "name": "ls", "arguments": "{}", "error": "Denied"},
            None,
            ("ls", {}, "Denied", "error"),
        ),
        (
            {"type": "file_search_call", "id": "f", "queries": ["q"], "results": [{"text": "a"}]},
            None,
            ("file_search", {"queries": ["q"]}, "a", None),
        ),
        (
            {"type": "custom_tool_call", "call_id": "c", "name": "sql", "input": "SELECT 1"},
            {"type": "custom_tool_call_output", "call_id": "c", "output": "1"},
            ("sql", "SELECT 1", "1", None),
        ),
        (
            {"type": "shell_call", "call_id": "c", "action": {"commands": ["ls"]}},
            {"type": "shell_call_output", "call_id": "c", "output": SHELL_FAILURE},
            ("shell", {"commands": ["ls"]}, SHELL_FAILURE, "error"),
        ),
        (
            {"type": "local_shell_call", "id": "l", "call_id": "c", "action": {"command": ["ls"]}},
            {"type": "local_shell_call_output", "id": "c", "output": "a.py"},
            ("local_shell", {"command": ["ls"]}, "a.py", None),
        ),
        (
            {"type": "apply_patch_call", "call_id": "c", "operation": {"path": "a"}},
            {"type": "apply_patch_call_output", "call_id": "c", "status": "failed", "output": "No"},
            ("apply_patch", {"operation": {"path": "a"}}, "No", "error"),
        ),
    ],
    ids=lambda value: value["type"] if isinstance(value, dict) else "",
)
def test_each_tool_of_the_responses_api(log, call, result, expected):
    tools = {"type": "mcp_list_tools", "tools": [{"name": "ls"}]}
    assert seen(log({"input": [ASK, tools, call, *filter(None, [result])]})) == [expected]


def test_a_response_alone_is_a_turn_with_its_usage(log):
    usage = {"input_tokens": 90, "input_tokens_details": {"cached_tokens": 80}, "output_tokens": 10}
    output = [
        {"type": "web_search_call", "id": "w", "action": {"query": "q"}},
        {"type": "message", "role": "assistant", "content": [{"text": "Found."}]},
    ]
    turn, _ = events_with_turns(log({"model": "gpt-4o", "output": output, "usage": usage}))
    assert (turn.text, turn.total_tokens, turn.cached_input_tokens) == ("Found.", 100, 80)
    assert turn.cost_usd == pytest.approx(0.000225)


@pytest.mark.parametrize("name", ["openai-responses.jsonl", "bedrock-converse.jsonl"])
def test_each_logged_response_counts_once(log, name):
    path = log(*sample(name))
    assert outline(events_with_turns(path)) == "UtctcT"
    assert [turn.total_tokens for turn in turns(path)] == [100] * 3


def test_requests_and_responses_may_have_a_line_each(log):
    pairs = sample("openai-responses.jsonl")
    together = events_with_turns(log(*pairs))
    assert events_with_turns(log(*(body for pair in pairs for body in pair.values()))) == together


def test_interleaved_conversations_stay_apart(log):
    first = sample("bedrock-converse.jsonl")
    second = json.loads(json.dumps(first).replace("Fix the test", "Fix it").replace("1 p", "2 p"))
    path = log(*(record for pair in zip(first, second, strict=True) for record in pair))
    assert sorted(
        (call.session_id, call.output) for call in calls(path) if call.status == "ok"
    ) == [
        ("log", "1 passed"),
        ("log:2", "2 passed"),
    ]


def test_failed_requests_are_failed_turns(log):
    first, second, third = sample("bedrock-converse.jsonl")
    refused = second | {"output": {}, "errorCode": "ThrottlingException"}
    assert outline(events_with_turns(log(first, refused, refused, second, third))) == "Utc!!tcT"


def test_a_long_log_loses_no_result_and_repeats_none(log):
    history, records = [gemini("user", {"text": "Go"})], []
    for n in range(30):
        records.append({"request": {"contents": [*history]}, "response": candidate(asks("ls"))})
        # The client gives the call an id of its own.
        history += [gemini("model", asks("ls", id=f"{n:020}"))]
        history += [gemini("user", tells("ls", {"output": str(n)}, id=f"{n:020}"))]
    path = log(*records, {"contents": history})
    assert [call.output for call in calls(path)] == [*map(str, range(30))]
    assert {(turn.input_tokens, turn.output_tokens) for turn in turns(path)} == {(60, 40)}


def test_gemini_results_without_ids_go_by_name_and_then_in_order(log):
    replies = gemini("model", asks("a"), asks("b"), asks("a"))
    results = [tells("b", {"error": "No"}), tells("a", {"result": 1}), tells("a", {"n": 2})]
    assert seen(log([replies, gemini("user", *results)])) == [
        ("a", {}, 1, None),
        ("b", {}, "No", "error"),
        ("a", {}, {"n": 2}, None),
    ]


def test_gemini_as_its_python_sdk_dumps_it(log):
    unset = dict.fromkeys(("text", "thought", "function_call", "function_response"))
    code = {"executable_code": {"code": "1 / 0"}}
    ran = {"code_execution_result": {"outcome": "OUTCOME_FAILED", "output": "Error"}}
    parts = [{"text": "Why?", "thought": True}, {"text": "So."}, code, ran]
    path = log(gemini("model", *(unset | part for part in parts)))
    assert seen(path) == [("code_execution", {"code": "1 / 0"}, "Error", "error")]
    assert turns(path)[0].text == "So.\nWhy?"


def test_the_chunks_of_a_gemini_stream_are_one_turn(log):
    chunks = [
        candidate(part, responseId="r") for part in ({"text": "So."}, asks("ls"), {"text": ""})
    ]
    path = log(chunks)
    assert (outline(events_with_turns(path)), turns(path)[0].total_tokens) == ("Tc", 100)


def test_bedrock_blocks(log):
    thought = {"reasoningContent": {"reasoningText": {"text": "Why?", "signature": "s"}}}
    use = {"toolUse": {"toolUseId": "t", "name": "ls", "input": {}}}
    result = {"toolResult": {"toolUseId": "t", "content": [{"json": {"n": 1}}]}}
    point = {"cachePoint": {"type": "default"}}
    path = log(
        [{"role": "assistant", "content": [thought, use]}, ASK | {"content": [result, point]}]
    )
    assert (seen(path), turns(path)[0].text) == ([("ls", {}, {"n": 1}, None)], "Why?")


def test_a_streamed_anthropic_response_in_bedrocks_log(log):
    start = {"role": "assistant", "content": [], "usage": {"input_tokens": 90, "output_tokens": 1}}
    chunks = [
        {"type": "message_start", "message": start},
        {"index": 0, "content_block": {"type": "tool_use", "id": "t", "name": "ls", "input": {}}},
        *({"index": 0, "delta": {"partial_json": text}} for text in ('{"path"', ': "."}')),
        {"type": "message_delta", "usage": {"output_tokens": 10}},
    ]
    record = {"input": {"inputBodyJson": {"messages": [ASK]}}, "output": {"outputBodyJson": chunks}}
    _, turn, call = events_with_turns(log(record | {"modelId": "arn:aws:bedrock:::profile/us.m"}))
    assert (turn.model, turn.total_tokens, call.args) == ("us.m", 100, {"path": "."})


def test_a_body_that_bedrock_stored_apart_is_reported(log):
    apart = {"modelId": "m", "input": {"inputBodyS3Path": "s3://logs/1_input.json.gz"}}
    [warning] = read(log(*sample("bedrock-converse.jsonl"), apart))[1].warnings
    assert "log:4: only partly understood" in warning and "in S3 (1)" in warning


@pytest.mark.parametrize(
    ("text", "events"),
    [
        ("And now?", "UTUT"),
        ("<user_query>And now?</user_query>", "UTUT"),
        ("<environment_context>", "UTT"),
        ("<system-reminder>Plan mode is on.</system-reminder>", "UTT"),
        ("System: Please continue.", "UTT"),
    ],
)
def test_only_a_person_makes_a_user_turn(log, text, events):
    reply = {"role": "assistant", "content": "Done"}
    assert outline(events_with_turns(log([ASK, reply, ASK | {"content": text}, reply]))) == events


def test_a_last_question_is_a_user_turn(log):
    assert (
        outline(events_with_turns(log([ASK, {"role": "assistant", "content": "Hi"}, ASK]))) == "UTU"
    )


def chat_chunk(**delta):
    return {"model": "m", "choices": [{"index": 0, "delta": delta}]}


def gemini_chunk(part, **more):
    return {"modelVersion": "m", "candidates": [{"content": gemini("model", part)}]} | more


LS = {"type": "function_call", "call_id": "c", "name": "ls", "arguments": '{"path": "."}'}
STREAMS = {
    "chat": [
        *(chat_chunk(content=text) for text in ("Let me", " see")),
        chat_chunk(tool_calls=[{"index": 0, "id": "c", "function": {"name": "ls"}}]),
        *(
            chat_chunk(tool_calls=[{"index": 0, "function": {"name": None, "arguments": text}}])
            for text in ('{"path"', ': "."}')
        ),
        {"choices": [], "usage": {"prompt_tokens": 90, "completion_tokens": 10}},
    ],
    "gemini": [
        *(gemini_chunk({"text": text}) for text in ("Let me", " see")),
        gemini_chunk(
            {"functionCall": {"name": "ls", "args": {"path": "."}}},
            usageMetadata={"promptTokenCount": 90, "candidatesTokenCount": 10},
        ),
    ],
    "responses": [
        {"type": "response.created", "response": {"object": "response", "status": "in_progress"}},
        {"type": "response.output_item.done", "item": LS},
        {
            "type": "response.completed",
            "response": {
                "model": "m",
                "output": [{"type": "message", "role": "assistant", "content": "Let me see"}, LS],
                "usage": {"input_tokens": 90, "output_tokens": 10},
            },
        },
    ],
}


@pytest.mark.parametrize("api", STREAMS)
@pytest.mark.parametrize("as_text", [False, True])
def test_a_response_may_be_logged_as_it_was_streamed(log, api, as_text):
    text = "".join(f"data: {json.dumps(chunk)}\r\n\r\n" for chunk in STREAMS[api]) + "data: [DONE]"
    record = {"request": {"messages": [ASK]}, "response": text if as_text else STREAMS[api]}
    _, turn, call = events_with_turns(log(record))
    assert (turn.model, turn.text, turn.total_tokens) == ("m", "Let me see", 100)
    assert (call.tool, call.args) == ("ls", {"path": "."})


def test_the_pieces_of_a_responses_stream_lose_nothing(log):
    assert seen(log(*STREAMS["responses"])) == [("ls", {"path": "."}, None, None)]


CHAT_CALL = {"id": "c", "function": {"name": "ls", "arguments": "{}"}}


@pytest.mark.parametrize(
    ("said", "answer"),
    [
        ({"tool_calls": json.dumps([CHAT_CALL])}, {"role": "tool", "content": "a.py"}),
        ({"tool_calls": CHAT_CALL}, {"role": "ipython", "content": "a.py"}),
        ({"tool_calls": [CHAT_CALL]}, {"role": "tool", "output": "a.py"}),
        (
            {"content": {"type": "tool_use", "name": "ls", "input": {}}},
            {"role": "user", "content": {"type": "tool_result", "content": "a.py"}},
        ),
    ],
)
def test_messages_as_data_sets_store_them(log, said, answer):
    [call] = calls(log({"messages": [ASK, {"role": "assistant"} | said, answer]}))
    assert (call.tool, call.args, call.output) == ("ls", {}, "a.py")


def test_what_a_client_notes_on_an_item_is_no_argument(log):
    noted = {"internal_chat_message_metadata_passthrough": {"turn_id": "t"}}
    assert seen(log({"type": "web_search_call"} | noted)) == [("web_search", None, None, None)]

"""The ids that clients send, and where advice goes."""

import json

import pytest
from multidict import CIMultiDict

from loopwarden.streams.proxy.advice import with_advice
from loopwarden.streams.proxy.apis import api_at
from loopwarden.streams.proxy.ids import ids_of

UUID = "bce0ecee-8794-4b93-8240-09ff337f34c4"
CLAUDE_CODE = {"metadata": {"user_id": json.dumps({"device_id": "d", "session_id": UUID})}}


@pytest.mark.parametrize(
    ("headers", "body", "session", "parent"),
    [
        ({"x-loopwarden-session": "s", "x-loopwarden-parent": "p"}, CLAUDE_CODE, "s", "p"),
        ({}, CLAUDE_CODE, UUID, None),
        ({"x-claude-code-agent-id": "a1"}, CLAUDE_CODE, f"{UUID}/a1", UUID),
        ({}, {"metadata": {"user_id": f"user_1_account__session_{UUID}"}}, UUID, None),
        ({}, {"metadata": {"user_id": "someone"}, "user": "someone"}, None, None),
        (
            {"session-id": "r", "x-codex-parent-thread-id": "r"},
            {"client_metadata": {"thread_id": "t"}},
            "t",
            "r",
        ),
        ({"x-session-id": "c", "x-parent-session-id": "p"}, {}, "c", "p"),
        ({"x-litellm-trace-id": "t"}, {}, "t", None),
        ({}, {"metadata": {"session_id": "m"}}, "m", None),
        ({}, {"conversation": {"id": "conv_1"}}, "conv_1", None),
        ({}, {"prompt_cache_key": UUID}, UUID, None),
        ({}, {"prompt_cache_key": "support-bot-v2"}, None, None),
        ({"x-loopwarden-session": ""}, {"metadata": {"session_id": ["x"]}}, None, None),
    ],
)
def test_ids(headers, body, session, parent):
    assert ids_of(CIMultiDict(headers), body, None)[:2] == (session, parent)


def test_long_ids_fit_an_event_and_stay_apart():
    names = {
        ids_of({"X-Loopwarden-Session": "\udcff" * 900 + end}, {}, None).session for end in "ab"
    }
    assert [len(name.encode().decode()) for name in names] == [200, 200]


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("/v1/messages", r'{"a":{"messages":[]},"messages":["\ud83d é]"', '] ,"z":NaN}'),
        ("/m:generateContent", '\ufeff{\n"contents" : [{"n":12345678901234567890123}', "]}"),
    ],
)
def test_advice_changes_no_other_byte(path, before, after):
    api = api_at(path)
    added = json.dumps(api.user_message('Say "no"'), separators=(",", ":"))
    assert (
        with_advice((before + after).encode(), api, 'Say "no"').decode()
        == f"{before},{added}{after}"
    )


@pytest.mark.parametrize(("given", "texts"), [("Go *", ["Go *", "Stop"]), ([], ["Stop"])])
def test_advice_follows_an_input_that_is_one_text_or_none(given, texts):
    advised = with_advice(json.dumps({"input": given}).encode(), api_at("/responses"), "Stop")
    assert [item["content"][0]["text"] for item in json.loads(advised)["input"]] == texts

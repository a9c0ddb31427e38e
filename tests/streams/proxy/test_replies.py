"""What the proxy makes of streams, errors and secrets."""

import gzip
import json
import threading
from contextlib import closing
from http.client import HTTPConnection

import openai
import pytest
import zstandard

from loopwarden.client.connection import Connection
from loopwarden.client.scrub import Scrubber
from loopwarden.history.readers.api_bodies import response_of
from loopwarden.history.readers.api_streams import joined
from loopwarden.streams.proxy.link_topic import topic_of
from tests.support import scripted_anthropic, scripted_gemini, scripted_openai
from tests.support.gateway import unique
from tests.support.kafka import eventually, looping, records, send
from tests.support.model_proxy import (
    WITH_HISTORY,
    Anthropic,
    Chat,
    Gemini,
    Proxy,
    Responses,
    StoredResponses,
)
from tests.support.raw_upstream import EVENTS, RawUpstream
from tests.support.scripted_model import Call, Usage

WIRE = {
    Chat: scripted_openai.Chat,
    Responses: scripted_openai.Responses,
    Anthropic: scripted_anthropic.Messages,
    Gemini: scripted_gemini.Gemini,
}
CHANT = "Let me see. " + "I will check again. " * 1000
TABLE = "".join(f"| build-{row} | passed | none |\n" for row in range(1000))
NOTE = "[Loopwarden ended this reply: it was repeating itself.]"
KEY, PROMPT = "opaque-provider-credential", "Zanzibar quarterly merger"
POLICY = "agents.tolerant.degenerate_reply.enabled = false\nagents.shadowed.shadow = true"


@pytest.fixture(scope="module")
def upstream():
    with RawUpstream() as running:
        yield running


@pytest.fixture(scope="module")
def proxy(broker, upstream, tmp_path_factory):
    (policy := tmp_path_factory.mktemp("proxy") / "policy.toml").write_text(POLICY)
    running = Proxy(Connection(broker=broker, prefix=unique("test")))
    yield running.start(upstream.url, policy=str(policy))
    running.stop()


def agent_of(kind, proxy, name="coder", **fields):
    headers = {"X-Loopwarden-Session": unique("session"), "X-Loopwarden-Agent": name}
    agent = kind([proxy], PROMPT, headers | {"Authorization": f"Bearer {KEY}"}, **fields)
    if kind is Gemini and fields.get("stream"):
        agent.path = agent.path.replace("generateContent", "streamGenerateContent?alt=sse")
    return agent


def events_of(agent, proxy, count=1):
    return proxy.wait_for_events(agent.headers["X-Loopwarden-Session"], count)


def stream_for(agent, *parts):
    wire = WIRE[type(agent)](agent.path, agent.body())
    return "".join(wire.stream([*parts], Usage(1000, 20))).encode()


def whole_for(agent, *parts):
    wire = WIRE[Responses if type(agent) is StoredResponses else type(agent)]
    return json.dumps(wire(agent.path, agent.body()).whole([*parts], Usage(1000, 20))).encode()


def cut(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


@pytest.mark.parametrize("kind", WITH_HISTORY)
@pytest.mark.parametrize("form", ["in pieces", "with CRLF", "gzip", "zstd"])
def test_a_stream_is_read_however_it_is_cut(proxy, upstream, kind, form):
    agent = agent_of(kind, proxy, stream=True, stream_options={"include_usage": True})
    sent = b": ping\n\n" + stream_for(agent, "Café ☕ first.", Call("bash", {"command": "ls"}))
    if form == "with CRLF":
        sent = sent.replace(b"\r", b"").replace(b"\n", b"\r\n")
    packer = {"gzip": gzip, "zstd": zstandard}.get(form)
    sent, coding = (packer.compress(sent), [("Content-Encoding", form)]) if packer else (sent, [])
    upstream.answer(cut(sent, 7), headers=EVENTS + coding)
    assert agent.post().body == sent
    (turn,) = events_of(agent, proxy)
    assert (turn.text, turn.input_tokens, turn.output_tokens) == ("Café ☕ first.", 1000, 20)


def test_a_compressed_request_is_read(proxy, upstream):
    agent = agent_of(Chat, proxy)
    upstream.answer([whole_for(agent, "Hi")])
    body = zstandard.compress(json.dumps(agent.body()).encode())
    proxy.post(agent.path, body, agent.headers | {"Content-Encoding": "zstd"})
    assert (events_of(agent, proxy)[0].text, upstream.requests[-1].body) == ("Hi", body)


def test_tokens_are_estimated_where_a_stream_gives_none(proxy, upstream):
    agent = agent_of(Chat, proxy, stream=True).say("some more words " * 250).say("QUJD" * 50_000)
    upstream.answer([stream_for(agent, TABLE[:400])], headers=EVENTS)
    agent.post()
    (turn,) = events_of(agent, proxy)
    assert 1000 < turn.input_tokens < 3100 and turn.output_tokens == 100 and turn.cost_usd


def test_a_stream_that_the_client_leaves_amid_a_call_is_counted(proxy, upstream):
    agent = agent_of(Responses, proxy, stream=True).say("some more words " * 250)
    begun = stream_for(agent, Call("bash", {"command": "ls"})).partition(b"arguments.done")[0]
    upstream.answer([begun, threading.Event()], headers=EVENTS)
    with closing(HTTPConnection("127.0.0.1", proxy.port)) as link:
        link.request("POST", agent.path, json.dumps(agent.body()), agent.headers)
        link.getresponse().readline()
    (turn,) = events_of(agent, proxy)
    assert turn.text is None and turn.input_tokens > 1000


def test_litellms_cost_is_taken(proxy, upstream):
    agent = agent_of(Chat, proxy)
    upstream.answer([whole_for(agent, "Hi")], headers=[("x-litellm-response-cost", "0.25")])
    agent.post()
    assert events_of(agent, proxy)[0].cost_usd == 0.25


@pytest.mark.parametrize("kind", WITH_HISTORY)
def test_a_degenerate_stream_is_ended(proxy, upstream, kind):
    agent = agent_of(kind, proxy, stream=True)
    upstream.answer([*cut(stream_for(agent, CHANT), 999), threading.Event()], headers=EVENTS)
    (reply,) = response_of(joined(agent.post().body.decode())).messages
    assert reply.visible_text.startswith("Let me see.") and reply.visible_text.endswith(NOTE)
    assert len(reply.visible_text) < len(CHANT) / 2 < reply.usage.output * 8
    eventually(lambda: upstream.requests[-1].was_cancelled)
    (turn,) = events_of(agent, proxy)
    assert "I will check again. " * 100 in turn.text and turn.cost_usd


def test_openais_sdk_takes_an_ended_stream_for_whole(proxy, upstream):
    client = openai.OpenAI(base_url=f"{proxy.url}/v1", api_key="none")
    upstream.answer([stream_for(Responses([]), CHANT)], headers=EVENTS)
    with client.responses.stream(model="m", input="Go") as stream:
        assert stream.get_final_response().output_text.endswith(NOTE)
    upstream.answer([stream_for(chat := Chat([]), CHANT)], headers=EVENTS)
    with client.chat.completions.stream(model="m", messages=chat.history) as stream:
        (choice,) = stream.get_final_completion().choices
    assert choice.finish_reason == "stop" and choice.message.content.endswith(NOTE)


@pytest.mark.parametrize("kind", WITH_HISTORY)
@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("coder", TABLE),
        ("coder", json.dumps([[0] * 50] * 50)),
        ("coder", Call("write", {"text": CHANT})),
        ("tolerant", CHANT),
        ("shadowed", CHANT),
    ],
    ids=["a table", "a grid", "a call", "rule off", "shadow mode"],
)
def test_other_streams_are_left_alone(proxy, upstream, kind, name, part):
    agent = agent_of(kind, proxy, name, stream=True)
    upstream.answer([sent := stream_for(agent, part)], headers=EVENTS)
    assert agent.post().body == sent


def test_an_error_is_a_failed_turn_that_quotes_nothing(proxy, upstream):
    agent = agent_of(Chat, proxy).say("My PIN is 42")
    error = {
        "type": "invalid_request_error",
        "message": f"Too long: {PROMPT} 42, for {KEY} opa***ial",
    }
    upstream.answer([json.dumps({"error": error}).encode()], 400)
    agent.post()
    upstream.answer([b'data: {"error": {"type": "overloaded_error"}}\n\n'], headers=EVENTS)
    agent.post()
    assert [(turn.status, turn.text) for turn in events_of(agent, proxy, 2)] == [
        ("error", "HTTP 400 invalid_request_error Too long: … … … …, for … …"),
        ("error", "overloaded_error"),
    ]


@pytest.mark.parametrize("kind", [*WITH_HISTORY, StoredResponses])
@pytest.mark.parametrize("private", [False, True])
def test_keys_and_prompts_reach_neither_kafka_nor_the_log(
    connection, upstream, kind, private, caplog
):
    caplog.set_level("DEBUG", "loopwarden")
    proxy = Proxy(connection).start(upstream.url, scrubber=Scrubber(private=private))
    agent = agent_of(kind, proxy, system=PROMPT)
    upstream.answer([whole_for(agent, Call("bash", {"command": f"grep {KEY} .env"}))])
    agent.ask().answer().say(PROMPT).ask()
    proxy.post(agent.path, f'{{"messages": "{PROMPT}'.encode(), agent.headers)
    assert events_of(agent, proxy, 3)[1].tool == "bash"
    proxy.stop()
    topics = connection.topics.events, connection.topics.dead_letter, topic_of(connection)
    kept = caplog.text + str([vars(each) for each in caplog.records])
    kept += "".join(each.value.decode() for topic in topics for each in records(connection, topic))
    assert KEY not in kept and "Zanzibar" not in kept and ("grep" in kept) != private


def test_advice_that_the_upstream_refuses_is_left_out(proxy, upstream, spawn):
    agent = agent_of(Chat, proxy)
    spawn("worker", "--prefix", proxy.connection.prefix)
    send(proxy.connection, looping(agent.headers["X-Loopwarden-Session"], 3))
    upstream.answer([b"{}"], lambda request: 400 if b"Loopwarden" in request.body else 200)
    upstream.requests.clear()
    eventually(lambda: agent.post() and any(b"Loopwarden" in r.body for r in upstream.requests))
    assert agent.post().status == 200
    assert json.loads(upstream.requests[-1].body) == agent.body()

"""`loopwarden doctor` against a real gateway, worker and fleet app."""

import json

import pytest

from loopwarden.client.connection import Connection
from loopwarden.client.topics import ensure_topics
from loopwarden.schemas import ModelTurn, SessionEnd
from loopwarden.streams.broker import free_port
from tests.support.fleet import running
from tests.support.gateway import Gateway, unique
from tests.support.kafka import decisions, eventually, looping, run, send
from tests.support.processes import Process, environment
from tests.support.workers import dead_letters, produce

POLICY = """
[agents.codr]
ladder.stop = 9
[agents.trial]
shadow = true
[tools."b*"]
ladder.warn = 3
"""
TOKEN = {"LOOPWARDEN_TOKEN": "s3cret"}
BEARER = {"Authorization": "Bearer s3cret"}


@pytest.fixture(scope="module")
def stack(broker, tmp_path_factory):
    folder = tmp_path_factory.mktemp("doctor")
    with running(broker, folder, policy=POLICY) as (connection, site):
        gateway, env = Gateway(connection), environment(connection) | TOKEN
        gateway.process = Process(["gateway", "--port", gateway.port], folder / "gateway", env=env)
        try:
            yield gateway.wait_until(200), site
        finally:
            gateway.process.end()


def flags(connection):
    return "--broker", connection.broker, "--prefix", connection.prefix


def doctor(cli, connection, *arguments, env=TOKEN):
    """The texts of the checks, by their result and subject."""
    done = cli("doctor", "--json", *flags(connection), *arguments, env=env)
    found = {}
    for check in map(json.loads, done.stdout.splitlines()):
        text = f"{check['text']}. {check.get('advice', '')}".strip()
        found.setdefault(check["result"], {}).setdefault(check["subject"], []).append(text)
    assert (done.returncode, done.stderr) == ("problem" in found, "")
    return found


def test_the_probes_leave_nothing_and_then_each_fault_is_named(stack, cli):
    gateway, site = stack
    connection = gateway.connection
    found = doctor(cli, connection, "--url", gateway.url)
    assert "problem" not in found
    assert {"kafka", "workers", "gateway", "tokens", "rejected"} <= found["ok"].keys()
    assert {(d.action, d.strategy) for d in decisions(connection)} == {("continue", "probe")}
    send(connection, looping("first", 1, agent="coder", cost_usd=0.1))
    site.get("session", id="first")
    overview = eventually(lambda: (seen := site.get("overview"))["agents"] and seen)
    assert [(each["name"], each["calls"]) for each in overview["agents"]] == [("coder", 1)]
    assert "probe" not in json.dumps(overview) + json.dumps(site.get("search", q="probe"))
    replayed = cli("replay", "--from-topic", *flags(connection))
    assert "1 session" in replayed.stdout + replayed.stderr

    hook = {"session_id": "s", "hook_event_name": "UserPromptSubmit", "prompt": "my private words"}
    for _ in range(20):
        wrong = {"Authorization": "Bearer guessed", "User-Agent": "curl/8"}
        assert gateway.post("/v1/hooks/codex", hook, wrong).status == 401
    assert gateway.post("/v1/events", {"tool": "ls"}, BEARER).status == 400
    assert gateway.post("/v1/traces", [], BEARER).status == 400
    assert gateway.post("/v1/traces/v1/traces", {}, BEARER).status == 404
    assert gateway.post("/v1/metrics", {}, BEARER).status == 404
    produce(connection, [(None, "{")])
    unpriced = ModelTurn(session_id="b", agent="blind", model="our-own", input_tokens=9)
    send(connection, [*looping("b", 2, agent="blind", args=None), unpriced])
    send(connection, [*looping("t", 1, agent="trial"), *looping("deaf", 12, agent="coder")])
    send(connection, looping("obedient", agent="good", cost_usd=0.1))
    eventually(lambda: sum(each.is_kill for each in decisions(connection)) == 3)
    send(connection, [SessionEnd(session_id="obedient", outcome="stopped")])
    assert cli("enforcement", "pause", *flags(connection)).returncode == 0

    found = doctor(cli, connection, "--url", gateway.url)
    problems = found["problem"]
    assert problems.keys() == {"tokens", "rejected", "sources", "cost", "stops", "policy"}
    (token,) = problems["tokens"]
    assert "20 requests to /v1/hooks/codex from 127.0.0.1 (curl/8): the token is wrong" in token
    assert len(problems["rejected"]) == 4
    for cause in ("`session_id`", "to /v1/traces from", "/v1/traces/v1/traces", "not valid JSON"):
        assert any(cause in text for text in problems["rejected"]), cause
    assert [text.partition(".")[0] for text in problems["sources"] + problems["cost"]] == [
        "Agent blind sent no arguments with 2 of its 2 calls",
        "Model our-own has no price, so its turns count as free",
    ]
    unconfirmed, paused = problems["stops"]
    assert "coder has 1 unconfirmed stop, the last of session deaf; 1 run went on" in unconfirmed
    assert paused.startswith("Enforcement is paused")
    assert problems["policy"] == ["[agents.codr] matches no agent seen. Did you mean `coder`?"]
    assert "Agent trial is in shadow mode" in found["note"]["policy"][0]

    kept = gateway.process.err() + json.dumps(dead_letters(connection))
    assert "Refused a request" in kept and "guessed" not in kept and "private words" not in kept
    eventually(lambda: "× /v1/hooks/codex" in str(site.get("overview")["health"]))
    shown = cli("doctor", *flags(connection), "--since", "0s").stdout
    assert "ok      tokens" in shown and "note    gateway  Not checked" in shown


def test_its_own_wrong_token_is_named_and_not_kept(stack, cli):
    gateway, _ = stack
    before = len(dead_letters(gateway.connection))
    for env, cause in (({}, "no token was sent"), ({"LOOPWARDEN_TOKEN": "x"}, "token is wrong")):
        found = doctor(cli, gateway.connection, "--url", gateway.url, env=env)
        assert "answered 401" in (text := found["problem"]["gateway"][0]) and cause in text
    assert len(dead_letters(gateway.connection)) == before


def test_another_policy_than_the_workers(stack, cli):
    found = doctor(cli, stack[0].connection, "--policy", "eager")
    assert "but the one given is" in found["problem"]["policy"][0]


def test_no_worker_and_a_gateway_of_other_topics(stack, cli, connection):
    run(ensure_topics(connection))
    problems = doctor(cli, connection, "--url", stack[0].url, "--wait", 3)["problem"]
    assert "No worker is running" in problems["workers"][0]
    assert "writes to other topics" in problems["gateway"][0]


def test_wrong_addresses(broker, cli):
    nowhere, wrong_prefix = (
        f"127.0.0.1:{free_port()}",
        Connection(broker=broker, prefix=unique("x")),
    )
    problems = doctor(cli, wrong_prefix, "--url", f"http://{nowhere}")["problem"]
    assert "is --prefix right?" in problems["kafka"][0]
    assert "Cannot reach the gateway" in problems["gateway"][0]
    problems = doctor(cli, Connection(broker=nowhere), "--wait", 0.1)["problem"]
    assert "connection refused" in problems["kafka"][0]

import json
import signal
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from loopwarden.client.connection import Connection
from loopwarden.schemas import ModelTurn
from loopwarden.schemas.errors import LoopwardenError
from loopwarden.schemas.wire import encode
from loopwarden.streams import stack
from loopwarden.streams.broker import free_port
from tests.support.kafka import decisions, eventually, looping
from tests.support.local import alive, family, said, taken_port
from tests.support.model_proxy import Chat, Proxy
from tests.support.scripted_model import Call, ScriptedModel

DIRECTIONS = r"Dashboard +(\S+)\s+Gateway +(\S+).*\s+Kafka +(\S+)"


def post(gateway, events, token="secret"):
    body = json.dumps([json.loads(encode(event)) for event in events]).encode()
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}
    with urlopen(Request(f"{gateway}/v1/events", body, headers)):
        pass


def test_it_keeps_sessions_between_runs_restarts_services_and_leaves_nothing(spawn, tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text(
        "[defaults.circuit_breaker]\nmax_calls = 4\n[defaults.bounds]\nmax_cost_usd = 1"
    )
    (prices := tmp_path / "prices.toml").write_text("mine = { input = 1, output = 1 }")
    calls = [looping("run-1", 4, args=n, output=f"page {n}")[n] for n in range(4)]

    def up():
        ports = (f"--{name}={free_port()}" for name in ("port", "gateway-port", "dashboard-port"))
        process = spawn(
            *("up", "--data-dir", tmp_path / "data", "--prefix", "mine", "--policy", policy),
            *("--prices", prices, *ports),
            env={"LOOPWARDEN_TOKEN": "secret", "LOOPWARDEN_TLS": "1"},  # TLS is for another Kafka
        )
        return process, *said(process, DIRECTIONS).groups()

    first, dashboard, gateway, kafka = up()
    with urlopen(dashboard) as page:
        assert b"Loopwarden" in page.read()
    variables = f"LOOPWARDEN_BROKER={kafka} LOOPWARDEN_PREFIX=mine LOOPWARDEN_URL={gateway}"
    assert f"export {variables}" in first.err()
    with pytest.raises(HTTPError, match="401"):
        post(gateway, calls, token="wrong")
    post(gateway, calls[:3])
    children = family(first)
    assert first.stop() == 0
    assert not alive(children)

    second, _, gateway, kafka = up()
    post(gateway, calls[3:])
    connection = Connection(broker=kafka, prefix="mine")
    (stop,) = eventually(lambda: [d for d in decisions(connection) if d.halts])
    assert (stop.session_id, stop.seq, stop.strategy) == ("run-1", 3, "circuit_breaker")
    post(gateway, [ModelTurn(session_id="run-2", model="mine", input_tokens=10**6)])
    eventually(lambda: [d for d in decisions(connection) if d.strategy == "bound_cost"])

    (worker,) = (child for child in family(second) if "worker" in child.cmdline())
    worker.kill()
    said(second, "`loopwarden worker` ended, and was started again")
    children = family(second)
    assert any("worker" in child.cmdline() for child in children)
    second.stop(signal.SIGKILL)
    eventually(lambda: not alive(children))


def test_with_an_upstream_it_guards_by_the_base_url(spawn, tmp_path):
    names = ("port", "gateway-port", "dashboard-port", "proxy-port")
    with ScriptedModel({"Mend": [Call("bash", {"command": "ls"})] * 50}, pause=0.2) as model:
        flags = ("--upstream", model.url, *(f"--{name}={free_port()}" for name in names))
        process = spawn("up", "--data-dir", tmp_path / "data", *flags)
        proxy = Proxy(None, int(said(process, r"Proxy +http://127.0.0.1:(\d+)")[1]))
        assert Chat([proxy]).run().startswith("Loopwarden stopped this run")
    assert process.stop() == 0


def test_mistakes_are_reported_before_kafka_starts(cli, tmp_path):
    (tmp_path / "policy.toml").write_text("[defaults]\nwindow_sise = 5\n")
    server, port = taken_port()
    mistakes = {
        ("--policy", tmp_path / "policy.toml"): "window_sise",
        ("--prices", tmp_path / "prices.toml"): "prices.toml: cannot read the prices",
        ("--port", free_port(), "--gateway-port", port): f"cannot use port {port} for the gateway",
        ("--port", port, "--dashboard-port", port): f"port {port} is given twice",
        ("--proxy-port", free_port()): "--proxy-port needs --upstream",
    }
    with server:
        for flags, message in mistakes.items():
            result = cli("up", "--data-dir", tmp_path / "data", *flags)
            assert result.returncode != 0
            assert message in result.stderr
    assert not (tmp_path / "data").exists()


def test_a_usual_port_that_is_taken_or_promised_gives_way(tmp_path, monkeypatch):
    monkeypatch.setenv("LOOPWARDEN_CACHE_DIR", str(tmp_path))
    server, taken = taken_port()
    free, notices = free_port(), []
    monkeypatch.setattr(stack, "USUAL_PORTS", {"Kafka": taken, "the gateway": free})
    first, second = (stack.Stack(tmp_path, on_notice=notices.append) for _ in range(2))
    with server, first._cleanup:
        other = first._port("Kafka", None)
        assert notices == [f"Port {taken} is taken, so Kafka uses {other}"]
        assert first._port("the gateway", None) == free
        assert second._port("the gateway", None) != free


def test_a_service_that_keeps_ending_is_reported_in_its_own_words(tmp_path):
    service = stack.Service("worker", ("--bogus",), free_port(), "/", tmp_path / "worker.log", {})
    with pytest.raises(LoopwardenError, match=r"(?s)`loopwarden worker` keeps ending.*--bogus"):
        for _ in range(stack.RESTARTS_A_MINUTE + 1):
            service.child.wait()
            service.restart()

import signal
from dataclasses import replace

from loopwarden.streams.broker import LocalBroker, free_port
from tests.support.gateway import Gateway, next_decision
from tests.support.spans import export, tool_span

EVENT = {"session_id": "s", "tool": "ls"}
HOOK = {"session_id": "s", "hook_event_name": "PostToolUse", "tool_name": "ls"}


def assert_refuses_but_fails_open(gateway):
    for path, body in (("/v1/events", EVENT), ("/v1/traces", export(tool_span(1)))):
        reply = gateway.post(path, body)
        assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
    reply = gateway.post("/v1/hooks/claude-code", HOOK)
    assert (reply.status, reply.json) == (200, {})


def test_it_starts_before_its_broker_and_outlives_it(connection, spawn, tmp_path):
    kafka = LocalBroker(free_port(), tmp_path / "kafka")
    gateway = Gateway(replace(connection, broker=kafka.address))
    process = spawn("gateway", "--port", gateway.port, "--broker", kafka.address)
    assert_refuses_but_fails_open(gateway.wait_until(503))
    with kafka:
        assert gateway.wait_until(200).post("/v1/events", EVENT).status == 200
        kafka.kill()
        assert_refuses_but_fails_open(gateway.wait_until(503))
        kafka.start()
        assert gateway.wait_until(200).post("/v1/traces", export(tool_span(1))).status == 200
        assert [event.tool for event in gateway.events("s")] == ["ls", "search"]
        kafka.kill()
    with gateway.stream():
        assert process.stop() == 0
    assert "Traceback" not in process.err()


def test_a_new_gateway_knows_the_standing_stops_and_asks_for_its_token(gateway, session, spawn):
    with gateway.stream(f"session_id={session}") as stream:
        gateway.post("/v1/events", {"type": "stop", "session_id": session})
        next_decision(stream)
    second = Gateway(gateway.connection)
    flags = ("--port", second.port, "--prefix", gateway.connection.prefix, "--private")
    process = spawn("gateway", *flags, env={"LOOPWARDEN_TOKEN": "s3cret"})
    second.wait_until(200)

    for path in ("/v1/events", "/v1/traces", "/v1/hooks/codex"):
        assert second.post(path, EVENT, {"Authorization": "Bearer guess"}).status == 401
    assert second.request("GET", "/v1/decisions").status == 401
    hook = HOOK | {"session_id": session, "hook_event_name": "PreToolUse", "tool_input": "plans"}
    reply = second.post("/v1/hooks/claude-code", hook, {"Authorization": "Bearer s3cret"})
    assert reply.json["continue"] is False
    _, denied = second.wait_for_events(session, 2)
    assert denied.args.startswith("sha256:")
    assert process.stop(signal.SIGINT) == 0


def test_it_does_not_listen_off_loopback_without_a_token(cli, connection):
    done = cli("gateway", "--host", "0.0.0.0", "--port", free_port())
    assert done.returncode == 1
    assert "LOOPWARDEN_TOKEN" in done.stderr and "Traceback" not in done.stderr


def test_a_port_in_use_is_one_clear_error(cli, connection, gateway):
    done = cli("gateway", "--port", gateway.port)
    assert done.returncode == 1
    assert f"cannot listen on 127.0.0.1:{gateway.port}" in done.stderr

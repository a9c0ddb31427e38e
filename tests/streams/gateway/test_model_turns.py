import pytest

from tests.support.gateway import Gateway, next_decision
from tests.support.spans import export, span

SECRET = "Use postgres://app:hunter2@db/shop. "


def by_every_route(gateway, session, text):
    """The turns that Kafka gets: one each from an event, a span and a hook."""
    turn = {"type": "model_turn", "session_id": session, "text": text, "model": "mine"}
    attributes = {
        "llm.request.type": "chat",
        "session.id": session,
        "gen_ai.request.model": "mine",
        "gen_ai.usage.input_tokens": 10**6,
        "gen_ai.completion.0.content": text,
    }
    hook = {"session_id": session, "hook_event_name": "Stop", "last_assistant_message": text}
    gateway.post("/v1/events", turn | {"input_tokens": 10**6})
    gateway.post("/v1/traces", export(span(1, attributes, trace=session[-8:] * 4)))
    assert gateway.post("/v1/hooks/codex", hook).json == {}
    return gateway.wait_for_events(session, 3)


def test_text_is_redacted_and_clipped_on_every_route(gateway, session):
    for turn in by_every_route(gateway, session, SECRET + "and so on,\n" * 9000):
        assert turn.text.startswith("Use postgres://app:[redacted") and len(turn.text) < 33_000


def test_a_private_gateway_sends_no_text_and_uses_its_own_prices(gateway, session, spawn, tmp_path):
    (tmp_path / "prices.toml").write_text("mine = { input = 2, output = 8 }")
    second = Gateway(gateway.connection)
    flags = ("--port", second.port, "--prefix", gateway.connection.prefix, "--private")
    spawn("gateway", *flags, "--prices", tmp_path / "prices.toml")
    turns = by_every_route(second.wait_until(200), session, "The merger is on Friday")
    assert [turn.cost_usd for turn in turns] == [2, 2, None]
    assert all("sha256:" in turn.text and "merger" not in turn.text for turn in turns)


def test_a_session_that_only_talks_meets_its_cost_bound(gateway, session):
    start = {"type": "session_start", "session_id": session, "bounds": {"max_cost_usd": 2}}
    turn = {"type": "model_turn", "session_id": session, "model": "gpt-4o", "input_tokens": 10**6}
    with gateway.stream(f"session_id={session}") as stream:
        gateway.post("/v1/events", [start, turn])
        assert next_decision(stream)["action"] == "stop"


@pytest.mark.parametrize(("cli", "goes_on"), [("claude-code", False), ("codex", None)])
def test_a_stopped_run_is_ended_at_its_last_reply_where_that_works(gateway, session, cli, goes_on):
    with gateway.stream(f"session_id={session}") as stream:
        gateway.post("/v1/events", {"type": "stop", "session_id": session})
        next_decision(stream)
    hook = {"session_id": session, "hook_event_name": "Stop", "model": {"odd": 1}}
    assert gateway.post(f"/v1/hooks/{cli}", hook).json.get("continue") is goes_on

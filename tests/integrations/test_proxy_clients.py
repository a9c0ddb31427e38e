"""Each client is guarded with nothing changed but its base URL."""

import pytest

from loopwarden.schemas import ModelTurn
from tests.integrations.guarded_runs import TASK, WORDS
from tests.integrations.proxied.clients import CLIENTS, case
from tests.integrations.proxied.runs import STOPPED

NO_USAGE = "openai-chat-streamed-no-usage"
VARIANTS = (NO_USAGE, "strands-short-window")  # which have tests of their own
each_client = pytest.mark.parametrize("client", [case(n) for n in CLIENTS if n not in VARIANTS])


@each_client
def test_a_loop_is_advised_and_then_ends(proxied, client):
    """CrewAI's own check would end five equal calls in a row first, so it alternates two."""
    cycle = WORDS[: 2 if client is CLIENTS["crewai"] else 1]
    done = proxied(client, {TASK: [*map(client.call, cycle)] * 24})
    assert done.actions == ["warn", "stop"] and done.was_told("warn")
    assert done.reply.startswith(STOPPED)
    assert len(done.model.requests[TASK]) <= 10


@each_client
def test_a_cost_budget_holds(proxied, client):
    """The fifth reply passes it, and one or two may be asked for while the stop is on its way."""
    done = proxied(client, {TASK: [*map(client.call, WORDS)]}, agent="frugal")
    assert done.actions[-1:] == ["stop"] and "Cost bound" in done.decisions[-1].reason
    assert done.reply.startswith(STOPPED)
    assert 5 <= len(done.model.exchanges) <= 7


@pytest.mark.parametrize("client", [case(NO_USAGE)])
def test_a_cost_budget_holds_by_estimate_where_a_stream_gives_no_usage(proxied, client):
    script = [client.call(f"{word} {other}") for other in WORDS[:2] for word in WORDS]
    done = proxied(client, {TASK: script}, agent="frugal")
    assert done.actions[-1:] == ["stop"] and "Cost bound" in done.decisions[-1].reason
    assert done.reply.startswith(STOPPED) and len(done.model.exchanges) < len(script)


@each_client
def test_a_healthy_run_is_untouched(proxied, client):
    apple, birch, cedar, daisy = map(client.call, WORDS[:4])
    script = [apple, ["Let me look at two.", birch, cedar], daisy, apple, "The build works."]
    done = proxied(client, {TASK: script})
    assert done.reply.endswith("The build works.") and len(done.model.requests[TASK]) == 5
    assert done.actions == [] and not done.was_advised and done.user_turns == []
    assert [*done.words.values()] == [[*WORDS[:4], "apple"]]
    assert all("All about" in str(call.output) for call in done.calls)
    turns = [event for event in done.events if isinstance(event, ModelTurn)]
    assert [turn.cost_usd for turn in turns] == pytest.approx([0.1] * len(done.model.exchanges))


@pytest.mark.parametrize(
    "client",
    [case(n) for n in ("anthropic-streamed", "google-genai-streamed", "codex", "opencode")],
)
def test_a_degenerate_stream_is_ended_cleanly(proxied, client):
    done = proxied(client, {TASK: ["I will check again. " * 1000]})
    assert done.reply.endswith("[Loopwarden ended this reply: it was repeating itself.]")

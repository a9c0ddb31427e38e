"""The adapters against real Kafka and a real worker."""

import pytest

from loopwarden.client import AgentStopped, Connection, FleetSupervisor, Supervisor
from loopwarden.schemas import ModelTurn, SessionEnd, decode_event
from loopwarden.streams.broker import free_port
from tests.support.docs import block_with, env_for, run_python
from tests.support.frameworks import (
    FRAMEWORKS,
    LARGE,
    Delegating,
    Script,
    healthy,
    langchain,
    looping,
    openai,
    pydantic,
)
from tests.support.kafka import eventually, records
from tests.support.workers import dead_letters


async def test_every_framework_is_warned_and_stopped_by_a_worker(connection, spawn):
    def think(script):  # a real model is slower than a decision; this one waits for it
        if action := {3: "warn", 6: "stop"}.get(len(script.searched)):
            eventually(
                lambda: (
                    action
                    in [decision.action for decision in heard if decision.session_id not in stopped]
                ),
                120,
            )

    spawn("worker")
    heard, stopped = [], []
    with FleetSupervisor(connection, agent="finder", on_decision=heard.append) as supervisor:
        assert supervisor.subscriber.wait_ready(60)
        for play in FRAMEWORKS:
            script = looping(think=think)
            with pytest.raises(AgentStopped, match="Exact repeat") as stop:
                await play(script, supervisor)
            assert script.warned[4] and 5 <= len(script.searched) <= 7
            assert await play(healthy(), supervisor) == "Done"
            stopped.append(stop.value.decision.session_id)
    events = [decode_event(r.value) for r in records(connection, connection.topics.events)]
    ends = {event.session_id: event.outcome for event in events if type(event) is SessionEnd}
    assert [ends.pop(session) for session in stopped] == ["stopped"] * 3
    assert list(ends.values()) == [None] * 3
    assert {event.agent for event in events} == {"finder"}

    example = block_with("docs/adapters.md", "with FleetSupervisor(")
    assert "Stopped by Loopwarden" in run_python(example, env_for(connection))


async def test_a_worker_stops_every_framework_at_a_cost_bound(connection, spawn, tmp_path):
    def think(script):
        if len(script.prompts) == 6:
            eventually(lambda: any(decision.halts for decision in heard), 120)

    (policy := tmp_path / "policy.toml").write_text("[defaults.bounds]\nmax_cost_usd = 0.50\n")
    spawn("worker", "--policy", policy)
    heard = []
    with FleetSupervisor(connection, on_decision=heard.append) as supervisor:
        assert supervisor.subscriber.wait_ready(60)
        for play in FRAMEWORKS:
            heard.clear()
            with pytest.raises(AgentStopped, match=r"Cost bound reached: \$0.5 of \$0.5"):
                await play(healthy(usage=LARGE, think=think), supervisor)
            eventually(lambda: any(decision.halts for decision in heard))
    events = [decode_event(r.value) for r in records(connection, connection.topics.events)]
    costs = {(type(e), e.cost_usd) for e in events if getattr(e, "cost_usd", None) is not None}
    assert costs == {(ModelTurn, 0.1)}


async def test_a_family_shares_a_budget_and_a_stop_with_no_fleet_app(connection, spawn, tmp_path):
    def think(script):
        if len(script.prompts) == 5:
            eventually(lambda: any(decision.halts for decision in heard), 120)

    (policy := tmp_path / "policy.toml").write_text("[agents.lead.bounds]\nmax_cost_usd = 0.35\n")
    spawn("worker", "--policy", policy)
    heard, below = [], healthy(usage=LARGE, think=think)
    with (
        FleetSupervisor(connection, agent="lead", on_decision=heard.append) as supervisor,
        FleetSupervisor(connection, agent="finder") as other,
    ):
        assert supervisor.subscriber.wait_ready(60)
        above = Delegating([{"query": "owls"}], lambda task: langchain(below, other))
        with pytest.raises(AgentStopped, match=r"Cost bound reached: \$0.40025") as stop:
            await pydantic(above, supervisor)
    assert len(below.searched) in (3, 4)  # the stop may arrive before the fourth reply's call
    events = [decode_event(r.value) for r in records(connection, connection.topics.events)]
    ends = {(e.agent, e.parent_session_id, e.outcome) for e in events if type(e) is SessionEnd}
    lead = stop.value.decision.session_id
    assert ends == {("lead", None, "stopped"), ("finder", lead, "stopped")}
    assert not dead_letters(connection)


@pytest.mark.parametrize("in_process", [False, True])
async def test_a_family_shares_them_through_the_gateway(
    connection, own_gateway, spawn, tmp_path, in_process
):
    def think(script):
        if len(script.prompts) == 5:
            eventually(lambda: any(decision.halts for decision in heard), 120)

    (policy := tmp_path / "policy.toml").write_text("[agents.lead.bounds]\nmax_cost_usd = 0.35\n")
    spawn("worker", "--policy", policy)
    spawn("fleet", "--port", free_port())
    heard, below, route = [], healthy(usage=LARGE, think=think), own_gateway.start().route
    with (
        FleetSupervisor(route, agent="lead", on_decision=heard.append) as supervisor,
        FleetSupervisor(route) as other,
    ):
        assert supervisor.subscriber.wait_ready(60)
        its = Supervisor() if in_process else other
        above = Delegating([{"query": "owls"}], lambda task: langchain(below, its))
        with pytest.raises(AgentStopped, match=r"Cost bound reached: \$0.40025") as stop:
            await openai(above, supervisor)
    assert len(below.searched) in (3, 4)  # the stop may arrive before the fourth reply's call
    events = [decode_event(r.value) for r in records(connection, connection.topics.events)]
    ends = {(e.parent_session_id, e.outcome) for e in events if type(e) is SessionEnd}
    assert ends == {(None, "stopped"), (stop.value.decision.session_id, "stopped")}
    assert any(getattr(e, "tool", None) for e in events if e.parent_session_id) != in_process
    assert supervisor.emitter.stats.invalid == 0 and not dead_letters(connection)


async def test_an_agent_carries_on_without_kafka():
    supervisor = FleetSupervisor(Connection(broker=f"127.0.0.1:{free_port()}"))
    assert await langchain(Script([{"query": "owls"}] * 8), supervisor) == "Done"
    supervisor.close(timeout=0)
    assert supervisor.emitter.stats.sent == 0

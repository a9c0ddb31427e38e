"""The demo's agents under the default policy, judged in-process on a made-up clock."""

import itertools

import pytest

from loopwarden.detectors import Warden
from loopwarden.schemas import SessionStart, ToolCall
from loopwarden.streams.demo.agents import AGENTS, OUTAGE_STARTS, World

STOPPED_BY = {
    "reader": "exact_repeat",
    "searcher": "fuzzy_repeat",
    "analyst": "cycle_detection",
    "linter": "ping_pong",
    "scraper": "output_stagnation",
    "shopper": "state_cycle",
    "novelist": "bound_cost",
}
BY_NAME = {agent.name: agent for agent in AGENTS}


def play(agent, *, clock=lambda: 0, hears=True):
    warden, decisions = Warden(), []
    warden.judge(SessionStart(session_id="s", bounds=agent.bounds))
    script = agent.script(World(clock, lambda: hears and bool(decisions)))
    for seq, step in enumerate(itertools.islice(script, 100)):
        call = ToolCall(session_id="s", seq=seq, ts=seq * agent.pace, **step._asdict())
        decisions += warden.judge(call)
    return decisions


@pytest.mark.parametrize("name", [agent.name for agent in AGENTS if agent.stuck])
def test_each_stuck_agent_is_stopped_by_a_rule_of_its_own_within_15_seconds(name):
    warning, stop, *_ = play(BY_NAME[name])
    assert (warning.action, stop.action, stop.strategy) == ("warn", "stop", STOPPED_BY[name])
    assert stop.ts < 15


@pytest.mark.parametrize("name", [agent.name for agent in AGENTS if not agent.stuck])
@pytest.mark.parametrize("hears", [True, False])
def test_healthy_agents_are_left_alone(name, hears):
    actions = [decision.action for decision in play(BY_NAME[name], hears=hears)]
    assert actions == (["warn", "continue"] if name == "builder" else [])


def test_without_the_fleet_app_the_outage_would_get_the_checkout_agents_killed():
    assert any(d.is_kill for d in play(BY_NAME["checkout"], clock=lambda: OUTAGE_STARTS))

"""The cast under the default policy, judged in-process on a made-up clock."""

import itertools

import pytest

from loopwarden.detectors import Warden
from loopwarden.schemas import SessionStart, ToolCall
from loopwarden.streams.demo.cast import CAST, OUTAGE_STARTS, World

STOPPED_BY = {
    "reader": "exact_repeat",
    "searcher": "fuzzy_repeat",
    "analyst": "cycle_detection",
    "linter": "ping_pong",
    "scraper": "output_stagnation",
    "shopper": "state_cycle",
    "novelist": "bound_cost",
}
ROLES = {role.agent: role for role in CAST}


def play(role, *, clock=lambda: 0, hears=True):
    warden, decisions = Warden(), []
    warden.judge(SessionStart(session_id="s", bounds=role.bounds))
    script = role.script(World(clock, lambda: hears and bool(decisions)))
    for seq, step in enumerate(itertools.islice(script, 100)):
        call = ToolCall(session_id="s", seq=seq, ts=seq * role.pace, **step._asdict())
        decisions += warden.judge(call)
    return decisions


@pytest.mark.parametrize("agent", [role.agent for role in CAST if role.stuck])
def test_each_stuck_agent_is_stopped_by_a_rule_of_its_own_within_15_seconds(agent):
    warning, stop, *_ = play(ROLES[agent])
    assert (warning.action, stop.action, stop.strategy) == ("warn", "stop", STOPPED_BY[agent])
    assert stop.ts < 15


@pytest.mark.parametrize("agent", [role.agent for role in CAST if not role.stuck])
@pytest.mark.parametrize("hears", [True, False])
def test_healthy_agents_are_left_alone(agent, hears):
    actions = [decision.action for decision in play(ROLES[agent], hears=hears)]
    assert actions == (["warn", "continue"] if agent == "builder" else [])


def test_without_the_fleet_app_the_outage_would_get_the_crowd_killed():
    assert any(d.is_kill for d in play(ROLES["checkout"], clock=lambda: OUTAGE_STARTS))

"""Bounds, contracts, ticks and holds, as the stream sees them."""

import pytest

from loopwarden.detectors import Warden, expires_at, next_deadline
from loopwarden.schemas import Policy, event_from
from tests.support.runs import actions, call, fresh, judged, repeat

TICK = {"type": "tick"}
CONFIRMED = {"type": "session_end", "outcome": "stopped"}


def start(contract=None, **bounds):
    return {"type": "session_start", "bounds": bounds, "contract": contract}


def checkpoint(**fields):
    return {"type": "checkpoint", **fields}


def hold(kind, **fields):
    return {"type": "hold", "session_id": "*", "kind": kind, **fields}


class Log:
    """One partition, with the log's own time."""

    def __init__(self, **defaults):
        self.warden = Warden(Policy({"defaults": defaults}))

    def add(self, at, *steps):
        events = (event_from({"session_id": "run"} | step) for step in steps)
        return [(d.action, d.strategy) for e in events for d in self.warden.judge(e, at)]

    @property
    def deadline(self):
        return next_deadline(self.warden.policy, self.warden.sessions["run"])


@pytest.mark.parametrize(
    ("bound", "strategy"),
    [
        ({"max_iterations": 10}, "bound_iterations"),
        ({"max_seconds": 50}, "bound_time"),
        ({"max_cost_usd": 1}, "bound_cost"),
        ({"max_tokens": 1000}, "bound_tokens"),
    ],
)
def test_each_bound_warns_and_then_stops(bound, strategy):
    decisions = judged([start(**bound), *fresh(10, cost_usd=0.1, tokens=100)], gap=5)
    assert actions(decisions) == [(8, "warn"), (10, "stop")]
    assert {decision.strategy for decision in decisions} == {strategy}


def test_the_policys_bounds_fill_in_for_those_not_declared():
    run = [start(max_iterations=100), *fresh(10, cost_usd=1)]
    stop = judged(run, bounds={"max_iterations": 2, "max_cost_usd": 10})[-1]
    assert (stop.seq, stop.strategy) == (10, "bound_cost")


def test_a_policy_can_require_a_bound():
    assert actions(judged(fresh(1), bounds={"required": True})) == [(0, "stop")]
    assert judged([start(max_tokens=5), *fresh(3)], bounds={"required": True}) == []


def test_checkpoints_are_the_iterations_and_no_cost_counts_twice():
    run = [start(max_iterations=3, max_cost_usd=4) | {"checkpoints": True}]
    for n in range(3):
        run += [*fresh(5, start=5 * n, cost_usd=0.2), checkpoint(cost_usd=1)]
    decisions = judged(run)
    assert [(d.seq, d.action, d.strategy) for d in decisions] == [(18, "stop", "bound_iterations")]


def test_a_person_speaking_renews_no_budget():
    run = [start(max_iterations=2), *fresh(2), {"type": "user_turn"}]
    assert actions(judged(run)) == [(2, "stop")]


def test_resume_grants_a_further_allowance():
    resume = {"type": "resume", "bounds": {"max_iterations": 2}}
    decisions = judged([start(max_iterations=2), *fresh(2), resume, *fresh(2, start=2)])
    assert actions(decisions) == [(2, "stop"), (3, "continue"), (5, "stop")]


def test_resume_goes_on_after_the_kill_was_confirmed():
    killed = [start({"metrics": ["score>=1"]}, max_iterations=1), checkpoint(), CONFIRMED]
    resume = {"type": "resume", "bounds": {"max_iterations": 2}}
    decisions = judged([*killed, CONFIRMED, resume, checkpoint(), checkpoint(metrics={"score": 1})])
    assert [(d.action, d.strategy) for d in decisions] == [
        ("stop", "bound_iterations"),
        ("continue", "bound_iterations"),
        ("stop", "contract_met"),
    ]


def test_any_other_event_after_a_confirmed_kill_begins_a_new_run():
    decisions = judged([start(max_iterations=2), *fresh(2), CONFIRMED, *fresh(9)])
    assert actions(decisions) == [(2, "stop"), (4, "continue")]


def test_a_contract_announces_checkpoints():
    assert judged([start({"metrics": ["score>=1"]}, max_iterations=2), *fresh(5)]) == []


def test_a_met_contract_is_a_success_that_is_never_escalated_or_resumed():
    contract = {"schema": {"required": ["answer"]}, "metrics": ["score>=0.9"]}
    tries = [({}, 1.0), ({"answer": 1}, 0.5), ({"answer": 1}, 0.9)]
    run = [start(contract, max_iterations=3)]
    run += [checkpoint(output=output, metrics={"score": score}) for output, score in tries]
    (done,) = judged([*run, {"type": "resume"}, *repeat(20)])
    assert (done.seq, done.action, done.strategy, done.is_kill) == (
        3,
        "stop",
        "contract_met",
        False,
    )


def test_a_time_bound_fires_on_ticks():
    log = Log()
    log.add(1000, start(max_seconds=100))
    assert (log.deadline, log.add(1080, TICK)) == (1080, [("warn", "bound_time")])
    assert (log.deadline, log.add(1100, TICK)) == (1100, [("stop", "bound_time")])
    assert log.deadline is None


def test_silence_is_off_unless_set():
    log = Log()
    assert log.add(0, call()) + log.add(9000, TICK) == []
    assert log.deadline is None


def test_silence_warns_recovers_and_escalates():
    log = Log(silence={"warn_seconds": 60})
    log.add(0, call())
    assert log.add(59, TICK) == []
    assert log.add(60, TICK) == [("warn", "silence")]
    assert log.add(70, *fresh(1)) == [("continue", "silence")]
    assert log.add(190, TICK) == [("escalate", "silence")]


def test_an_idle_session_is_forgotten_by_the_logs_time():
    log = Log()
    log.add(0, *repeat(2))
    later = expires_at(log.warden.policy, log.warden.sessions["run"]) + 1
    assert log.add(later, *repeat(2)) == []
    assert log.add(later, call()) == [("warn", "exact_repeat")]


def test_an_outage_holds_that_tools_loops_but_no_budget():
    log = Log(bounds={"max_iterations": 30, "warn_at": 1})
    log.add(0, hold("outage", tool="bash"))
    assert log.add(1, *repeat(29)) == [("warn", "exact_repeat")]
    assert log.add(2, call()) == [("stop", "bound_iterations")]


def test_an_outage_holds_no_other_tool_and_lapses():
    log = Log()
    log.add(0, hold("outage", tool="search", seconds=10))
    assert ("stop", "exact_repeat") in log.add(1, *repeat(5, session_id="other"))
    assert log.add(1, *repeat(20, tool="search")) == [("warn", "exact_repeat")]
    assert log.add(11, *repeat(2, tool="search")) == [("stop", "exact_repeat")]


def test_a_pause_holds_every_stop_but_an_operators():
    log = Log(bounds={"max_iterations": 10})
    log.add(0, hold("pause"))
    assert [action for action, _ in log.add(1, *repeat(20))] == ["warn"]
    assert log.add(2, {"type": "stop", "session_id": "other"}) == [("stop", "operator")]
    assert log.add(3, hold("pause", active=False), call()) == [("stop", "bound_iterations")]


def test_a_cap_stops_only_the_sessions_that_it_permits():
    log = Log()
    log.add(0, hold("cap"))
    assert log.add(1, *repeat(9)) == [("warn", "exact_repeat")]
    assert log.add(2, hold("cap", permits=["run"]), call()) == [("stop", "exact_repeat")]


def test_descendants_count_against_a_session():
    family = {"type": "family", "descendants": 2, "cost_usd": 0.6}
    log = Log()
    assert log.add(0, start(max_cost_usd=1), family, family) == []
    assert log.add(1, call(cost_usd=0.4)) == [("stop", "bound_cost")]
    assert Log().add(0, call(), family | {"descendants": 501}) == [("stop", "runaway_spawning")]

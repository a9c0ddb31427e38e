"""The rules of docs/runs.md, as the core applies them."""

import math

import pytest

from loopwarden.detectors import Session, Warden, expires_at, fresh_if_expired
from loopwarden.schemas import Policy, event_from
from tests.support.runs import START, call, fresh, repeat

HOUR, DAY = 3600, 24 * 3600
STOP, PARDON, TURN = ({"type": kind} for kind in ("stop", "pardon", "user_turn"))


def end(outcome="stopped", **fields):
    return {"type": "session_end", "outcome": outcome, **fields}


def start(**bounds):
    return {"type": "session_start", "bounds": bounds}


def numbered(steps):
    return [step | {"seq": seq} for seq, step in enumerate(steps)]


class Log:
    def __init__(self):
        self.warden, self.decisions = Warden(), []

    def add(self, *steps, at=START):
        events = (event_from({"session_id": "job"} | step) for step in steps)
        made = [decision for event in events for decision in self.warden.judge(event, at)]
        self.decisions += made
        return [decision.action for decision in made]

    @property
    def session(self):
        return self.warden.sessions["job"]


@pytest.fixture
def log():
    return Log()


def test_a_run_has_the_id_of_its_first_event_or_else_a_number(log):
    for fields in ({"run_id": "a"}, {}, {"run_id": "a"}, {"run_id": "b"}):
        log.add(call(**fields), *repeat(4, run_id="joined"), end())
    assert [d.run_id for d in log.decisions if d.halts] == ["a", "#2", "#3", "b"]


@pytest.mark.parametrize("unusable", [7, "", "x" * 129, {"of": "a sender's own"}])
def test_a_run_id_that_cannot_be_used_is_ignored(unusable):
    assert event_from({"session_id": "job", "run_id": unusable} | call()).run_id is None


def test_a_restart_with_no_end_renews_no_budget(log):
    log.add(start(max_iterations=4), *numbered(fresh(3, run_id="first")))
    assert log.add(*numbered(fresh(1, start=3, run_id="second"))) == ["stop"]


@pytest.mark.parametrize("again", [numbered(fresh(9)), fresh(9, run_id="b"), [start(), *fresh(9)]])
def test_a_restart_that_missed_the_escalation_gets_another(log, again):
    assert log.add(*numbered(repeat(9))) == ["warn", "stop", "escalate"]
    assert log.add(*again) == ["escalate"]


def test_a_sender_that_starts_anew_for_each_call_is_escalated_once(log):
    calls = [call(seq=0, ts=START + n, run_id=str(n)) for n in range(30)]
    assert log.add(*calls) == ["warn", "stop", "escalate"]


@pytest.mark.parametrize("count", [3, 5, 8])
def test_the_next_run_withdraws_what_stood_against_the_last(log, count):
    log.add(*repeat(count))
    assert (log.add(end()), log.add(call())) == ([], ["continue"])


def test_an_end_or_a_stop_for_an_earlier_run_is_ignored(log):
    log.add(*repeat(5, run_id="old"), end(), call(run_id="new"))
    assert log.add(end(run_id="old"), STOP | {"run_id": "old"}) == []
    assert not log.session.ended


def test_an_agent_that_keeps_one_run_id_can_end_each_run(log):
    for _ in range(3):
        log.add(call(run_id="same"), end(run_id="same"))
        assert log.session.ended


@pytest.mark.parametrize("outcome", ["success", "failure", None])
@pytest.mark.parametrize("by", ["operator", "parent"])
def test_a_stop_that_comes_after_the_end_does_nothing(log, outcome, by):
    assert log.add(call(), end(outcome), STOP | {"by": by}, *fresh(9)) == []


def test_an_operators_stop_long_after_the_end_is_meant_for_the_next_run(log):
    log.add(call(), end("success"))
    assert log.add(STOP | {"by": "parent"}, at=START + 600) == []
    assert log.add(STOP, call(), at=START + 600) == ["stop", "stop"]


def test_an_operators_stop_holds_for_later_runs_until_it_is_pardoned(log):
    log.add(call(), STOP | {"reason": "wrong repo"})
    for day in (0, 1, 400):
        assert log.add(end(), TURN, at=START + day * DAY) == ["stop"]
        assert log.decisions[-1].reason == "Stopped by an operator: wrong repo"
    assert len({d.run_id for d in log.decisions if d.until_pardoned}) == 4
    assert log.add(call(), at=START + 401 * DAY) == ["stop"]  # with no end, too
    remnant = fresh_if_expired(Policy(), log.session, START + 402 * DAY)
    assert expires_at(Policy(), remnant) == math.inf
    assert log.add(end(), PARDON, *fresh(9), end(), call(), at=START + 401 * DAY) == ["continue"]


@pytest.mark.parametrize("then", [[], fresh(3), [end()]])
def test_an_operator_can_stop_a_session_that_a_rule_has_stopped(log, then):
    log.add(*repeat(5), *then)
    assert (log.add(STOP), log.add(STOP), log.add(end(), call())) == (["stop"],) * 3


@pytest.mark.parametrize("before", [[start(max_seconds=60), STOP, end()], [STOP], []])
@pytest.mark.parametrize("first", [call(), start(max_seconds=60)])
def test_time_between_a_pardon_and_the_next_run_is_not_charged(log, before, first):
    log.add(*before, PARDON)
    assert log.add(first, {"type": "tick"}, at=START + HOUR) == []


def test_after_a_pardon_a_run_with_its_own_bounds_keeps_only_the_allowance(log):
    log.add(start(max_iterations=10), *repeat(10), end(), PARDON)
    assert log.add(start(max_iterations=100), *repeat(79)) == []


@pytest.mark.parametrize("ending", [[], [end()]])
@pytest.mark.parametrize("days", [1, 31])
def test_a_job_that_sends_no_ts_gets_new_decision_ids(log, ending, days):
    for run in range(3):
        log.add(*numbered([*repeat(5), *ending]), at=START + run * days * DAY)
    assert sum(decision.halts for decision in log.decisions) == 3
    assert len({decision.id for decision in log.decisions}) == len(log.decisions)


@pytest.mark.parametrize("idle", [7 * HOUR, 100 * DAY])
def test_a_pardon_is_answered_however_long_the_session_was_idle(log, idle):
    log.add(*repeat(5))
    assert log.add(PARDON, at=START + idle) == ["continue"]


def test_only_a_session_with_a_decision_leaves_a_remnant(log):
    log.add(*fresh(50))
    assert fresh_if_expired(Policy(), log.session, START + DAY) == Session()
    log.add(*repeat(5))
    before, remnant = log.session.dump(), fresh_if_expired(Policy(), log.session, START + DAY)
    assert log.session.dump() == before
    assert remnant.level == "stop" and len(remnant.dump()) < 250
    assert fresh_if_expired(Policy(), remnant, START + 40 * DAY) == Session()


def test_a_pardon_covers_no_other_call_with_the_same_reply(log):
    log.add(*repeat(5, tool="poll", output=""), PARDON)
    assert log.add(*repeat(20, tool="poll", output="")) == []
    assert log.add(*repeat(5, tool="send", output="")) == ["warn", "stop"]


def test_a_pardon_covers_further_rewordings(log):
    words = "where is the quarterly report of the owl survey for the northern woods, try"
    tries = [call("find", f"{words} {n}", "the index is locked", status="error") for n in range(40)]
    assert log.add(*tries[:7], PARDON, *tries[7:]) == ["warn", "stop", "continue"]


@pytest.mark.parametrize("between", [fresh(25), [TURN], [end(), call("other")]])
@pytest.mark.parametrize("loop", [repeat(5), [call(args=name) for name in "abc"] * 5])
def test_a_late_pardon_covers_the_loop(log, loop, between):
    assert "stop" in log.add(*loop)
    log.add(*between, PARDON)
    assert log.add(*loop * 4) == []


@pytest.mark.parametrize("logged", [True, False], ids=["live", "file"])
@pytest.mark.parametrize(
    "times",
    [
        [START, START + 1, START + 2 * HOUR, START + 3, START + 4],
        [0, START + 1, START + 2, START + 3],
        [0, START + 1, START + 2, START + 2 * HOUR, START + 4],
        [START + 2 * HOUR, START + 1, START + 2],
    ],
)
def test_a_wrong_ts_uses_up_no_time(log, times, logged):
    steps = [start(max_seconds=HOUR), *fresh(4)]
    for n, (step, ts) in enumerate(zip(steps, times, strict=False)):
        assert log.add(step | {"ts": ts}, at=START + n if logged else None) == []


def test_a_start_from_a_machine_that_is_behind_uses_up_no_time(log):
    log.add(start(max_seconds=HOUR) | {"ts": START - 2 * HOUR})
    assert log.add(*fresh(5, ts=START + 1), at=START + 1) == []


@pytest.mark.parametrize("logged", [True, False], ids=["live", "file"])
def test_long_gaps_that_are_real_count(log, logged):
    for n, step in enumerate([start(max_seconds=HOUR), *fresh(6)]):
        log.add(step | {"ts": START + 600 * n}, at=START + 600 * n if logged else None)
    assert [(d.seq, d.action) for d in log.decisions] == [(5, "warn"), (6, "stop")]

"""The record of each stop: what came of it, its review, its limits, and the savings."""

import random

import msgspec
import pytest

from loopwarden.schemas import (
    Bounds,
    Checkpoint,
    Pardon,
    Review,
    SessionEnd,
    SessionStart,
    Stop,
    UserTurn,
)
from loopwarden.streams.fleet import stops as stop_log
from loopwarden.streams.fleet import views
from loopwarden.streams.fleet.evidence import MAX_BYTES, evidence_of, packed
from loopwarden.streams.fleet.savings import USUAL_STEPS, savings
from loopwarden.streams.fleet.totals import HISTORY_SECONDS
from loopwarden.streams.fleet.views.stops import Filter, kills, queue
from tests.support.fleet import Bench, call, step

SHADOW = {"agents": {"trial": {"shadow": True}}}


def loop(name, calls=5, **fields):
    """The fifth call brings the stop."""
    return [call(name, cost_usd=1, **fields)] * calls


def end(name, outcome="stopped"):
    return SessionEnd(session_id=name, outcome=outcome)


def bounded(name, iterations):
    """A dollar an iteration, with a bound of ten."""
    start = SessionStart(session_id=name, bounds=Bounds(max_cost_usd=10), checkpoints=True)
    return [start, *(Checkpoint(session_id=name, cost_usd=1) for _ in range(iterations))]


def review(bench, name, verdict):
    decision = next(d for d in bench.decisions if d.session_id == name and d.is_kill)
    bench.now += 1
    bench.send(Review(session_id=name, decision_id=decision.id, verdict=verdict))


def listed(bench, **wanted):
    bench.report()
    return queue(bench.fleet, 0, Filter(**wanted))["items"]


def saved(bench, steps=None):
    bench.report()
    return savings(bench.fleet.stops.since(0), bench.now, steps)


def test_no_stop_is_missed_however_many_come_between_two_reports():
    bench = Bench()
    for _ in range(30):
        bench.send(*loop("nightly", 9), end("nightly"))
        bench.now += 1
    stops = listed(bench)
    assert len(stops) == len({stop["run_id"] for stop in stops}) == 30
    assert {(s["kill"], s["before"]["calls"], s["after"]["calls"]) for s in stops} == {
        ("confirmed", 5, 4)
    }


@pytest.mark.parametrize(
    "late", [[call("s")], [end("s", None)], [end("s", "failure")], [call("s"), end("s", "success")]]
)
def test_a_confirmed_kill_stays_confirmed(late):
    bench = Bench()
    bench.send(*loop("s"), end("s"), *late)
    assert [stop["kill"] for stop in listed(bench)] == ["confirmed"]


def test_a_session_tells_its_runs_apart_and_shows_a_pardon():
    bench = Bench()
    bench.send(*loop("s"), end("s"))
    bench.now += 60
    bench.send(Pardon(session_id="s"))
    bench.report()
    assert views.summary(bench.fleet.sessions.by_id["s"])["state"] == "pardoned"
    bench.now += 60
    bench.send(step("s", 1, cost_usd=0.5))
    bench.report()
    page = views.sessions.with_runs(bench.fleet, bench.fleet.sessions.by_id["s"])
    now, [before] = page["session"], page["runs"]
    assert (now["state"], now["calls"], now["cost_usd"], now["reason"]) == ("running", 1, 0.5, None)
    assert (now["first_at"], page["stops"]) == (bench.now, [])
    assert (before["calls"], before["cost_usd"], before["stop"]["kill"]) == (5, 5, "lifted")


def test_a_stop_after_a_lifted_one_is_another_and_an_order_on_top_of_one_is_not():
    bench = Bench()
    bench.send(*loop("s", 7), UserTurn(session_id="s"), *loop("s", 6), Stop(session_id="s"))
    assert [(s["kill"], s["after"]["calls"]) for s in listed(bench)] == [
        ("ignored", 1),
        ("lifted", 2),
    ]


def test_every_decision_of_a_long_run_is_kept_through_a_restart():
    bench = Bench()
    bench.send(*[*loop("s", 3), UserTurn(session_id="s")] * 40)
    bench.report()
    bench.restart_fleet()
    kept = bench.fleet.sessions.decisions(bench.fleet.sessions.by_id["s"])
    assert [d.id for d in kept] == [d.id for d in bench.decisions]
    assert len(kept) == 80
    bench.now += 7 * 3600
    bench.sweep()
    assert not any(name.startswith(("decision/", "session/")) for name in bench.rows)


def test_unconfirmed_kills_come_first_also_after_a_restart():
    bench = Bench()
    for n in range(703):
        bench.send(*loop(f"s{n}"), *[end(f"s{n}")] * (n not in (5, 701, 702)))
        bench.now += 0.1
    bench.report()
    bench.restart_fleet()
    first = kills(bench.fleet, bench.now)
    assert [each["session_id"] for each in first["items"][:4]] == ["s702", "s701", "s5", "s700"]
    last = kills(bench.fleet, bench.now, offset=9999)
    assert (first["count"], last["offset"], len(last["items"])) == (703, 700, 3)


def test_the_last_review_holds_and_changes_no_session():
    bench = Bench(SHADOW)
    bench.send(*loop("a"), *loop("b"), *loop("c", agent="trial"))
    made = len(bench.decisions)
    for name, verdict in [("a", "right"), ("a", "wrong"), ("c", "right")]:
        review(bench, name, verdict)
    bench.send(Review(session_id="a", decision_id="no such stop", verdict="right"))
    bench.report()
    bench.restart_fleet()
    for wanted, names in [
        ({"review": "wrong"}, ["a"]),
        ({"review": "none"}, ["b"]),
        ({"review": "right", "mode": "shadow"}, ["c"]),
        ({"q": "TRIAL"}, ["c"]),
        ({"kill": "waiting", "q": "b"}, ["b"]),
        ({"strategy": "ping_pong"}, []),
    ]:
        assert [each["session_id"] for each in listed(bench, **wanted)] == names
    assert (len(bench.decisions), bench.sessions["a"].level) == (made, "stop")


def test_stops_outlast_their_sessions_for_30_days():
    bench = Bench()
    bench.send(*loop("s"), end("s"), Stop(session_id="barred"))
    bench.report()
    bench.now += HISTORY_SECONDS - 60
    bench.sweep()
    bench.restart_fleet()
    assert ("s" in bench.fleet.sessions.by_id, len(listed(bench))) == (False, 2)
    bench.now += 120
    bench.sweep()
    bench.send(Stop(session_id="other"), Pardon(session_id="barred"))
    assert [each["session_id"] for each in listed(bench)] == ["other"]
    assert sum(name.startswith("stop/") for name in bench.rows) == 1


def test_beyond_the_size_limit_the_oldest_go_and_the_queue_says_so(monkeypatch):
    monkeypatch.setattr(stop_log, "MAX_BYTES", 5000)
    bench = Bench()
    for n in range(50):
        bench.send(*loop(f"s{n}"))
        bench.now += 1
    bench.report()
    bench.sweep()
    bench.restart_fleet()
    kept, answer = bench.fleet.stops.since(0), queue(bench.fleet, 0, Filter())
    assert 4500 < sum(len(msgspec.msgpack.encode(stop)) for stop in kept) <= 5000
    assert [stop.session_id for stop in kept] == [f"s{49 - n}" for n in range(len(kept))]
    assert kept[-1].decision.at - 1 < answer["dropped_before"] < kept[-1].decision.at


def test_evidence_keeps_the_last_steps_that_fit():
    dice, bench = random.Random(1), Bench()
    bench.send(*(step("s", n) for n in range(20)), *loop("s", 9))
    bench.report()
    [stop] = bench.fleet.stops.since(0)
    assert (evidence_of(stop), [*stop.unread.values()]) == (None, [*range(13, 25)])
    steps = [{"seq": n, "text": dice.randbytes(200).hex()} for n in range(12)]
    bench.fleet.stops.add_evidence(stop, packed(steps))
    assert len(stop.evidence) <= MAX_BYTES
    assert evidence_of(stop) == steps[-8:]


def test_measured_and_estimated_savings_are_kept_apart():
    bench = Bench(SHADOW)
    bench.send(*loop("shadowed", 12, agent="trial"), *loop("ignored", 8))
    bench.send(*loop("killed"), end("killed"), *loop("slow to die", 7), end("slow to die"))
    found = saved(bench)
    assert (found.shadow.runs, found.shadow.steps, found.shadow.cost_usd) == (1, 7, 7)
    assert (found.ignored.runs, found.ignored.steps, found.ignored.cost_usd) == (1, 3, 3)
    assert (found.estimate.runs, found.estimate.cost_usd) == (2, 2 * USUAL_STEPS - 2)
    assert f"{USUAL_STEPS} more calls" in found.estimate.assumption
    assert "is a guess" in found.estimate.assumption
    assert saved(bench, steps=100).estimate.cost_usd == 198


def test_nothing_is_claimed_for_a_doubtful_stop():
    bench = Bench(SHADOW)
    bench.send(*loop("wrong"), end("wrong"), *loop("unconfirmed"))
    bench.send(*loop("succeeded", 9, agent="trial"), end("succeeded", "success"))
    bench.send(*loop("lifted"), end("lifted"), Pardon(session_id="lifted"))
    bench.send(step("operator", 1, cost_usd=9), Stop(session_id="operator"), end("operator"))
    bench.send(*bounded("at its bound", 10), end("at its bound"))
    review(bench, "wrong", "wrong")
    found = saved(bench)
    assert found.left_out == dict.fromkeys(found.left_out, 1) | {"unmeasured": 0}
    assert found.shadow.runs == found.ignored.runs == found.estimate.runs == 0


def test_the_estimate_goes_by_the_runs_that_were_measured_to_their_end():
    bench = Bench(SHADOW)
    for n in range(11):
        bench.send(*loop(f"s{n}", 5 + n, agent="trial"), end(f"s{n}", "failure"))
    bench.send(*loop("still going", 99, agent="trial"), *loop("killed"), end("killed"))
    estimate = saved(bench).estimate
    assert (estimate.assumed_steps, estimate.cost_usd) == (5, 5)
    assert "median of 11 runs" in estimate.assumption


def test_spend_after_a_shadow_stop_and_an_enforced_one_counts_once():
    rules = {"bounds": {"max_iterations": 3, "shadow": True}}
    bench = Bench({"defaults": rules})
    bench.send(*loop("s", 10))
    found = saved(bench)
    assert (found.shadow.cost_usd, found.ignored.cost_usd) == (2, 5)


def test_spend_after_an_ignored_stop_counts_without_calls_and_before_a_late_kill():
    bench = Bench()
    bench.send(*bounded("iterating", 55), *loop("dies at last", 505), end("dies at last"))
    found = saved(bench)
    assert (found.ignored.runs, found.ignored.cost_usd, found.estimate.cost_usd) == (2, 545, 0)
    assert [each["kill"] for each in listed(bench, q="iterating")] == ["ignored"]


def test_a_persons_next_prompt_undoes_neither_a_proxys_kill_nor_what_was_measured():
    bench, proxied = Bench(SHADOW), {"loopwarden.proxy": True}
    bench.send(*loop("chat", labels=proxied), *loop("dry", 30, agent="trial"))
    bench.send(*loop("pardoned", labels=proxied))
    bench.now += 1
    bench.send(UserTurn(session_id="chat"), UserTurn(session_id="dry"), step("dry", 1, cost_usd=9))
    bench.send(Pardon(session_id="pardoned"))
    found, kills = saved(bench), {s["session_id"]: s["kill"] for s in listed(bench)}
    assert kills == {"chat": "confirmed", "dry": None, "pardoned": "lifted"}
    assert (found.shadow.cost_usd, found.estimate.runs, found.left_out["lifted"]) == (25, 1, 1)


def test_a_proxys_kill_stays_confirmed_after_the_worker_has_forgotten_the_run():
    bench = Bench()
    bench.send(*loop("chat", labels={"loopwarden.proxy": True}))
    bench.report()
    bench.now += 7 * 3600
    del bench.session_stats["chat"]
    bench.send(end("chat", None))
    assert [(each["kill"], each["before"]["calls"]) for each in listed(bench)] == [("confirmed", 5)]


@pytest.mark.parametrize("expires", [False, True])
def test_a_run_id_that_comes_back_gets_a_stop_of_its_own(expires):
    bench = Bench()
    for n in range(14):
        is_stopped = n in (0, 13)
        events = loop("s", run_id="r") if is_stopped else [step("s", n, run_id=f"other {n}")]
        bench.send(*events, end("s", "stopped" if is_stopped else "success"))
        bench.report()
        if expires:
            bench.now += 86_400
            del bench.session_stats["s"]
    assert [(s["run_id"], s["kill"]) for s in listed(bench)] == [("r", "confirmed")] * 2
    second, first = bench.fleet.stops.since(0)
    assert (first.first_offset, first.end_offset, second.first_offset) == (0, 6, 30)

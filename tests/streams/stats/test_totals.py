import copy
import random

import msgspec
import pytest

from loopwarden.schemas import Checkpoint, Contract, LoopwardenError, SessionEnd, SessionStart, Stop
from loopwarden.streams.fleet import views
from loopwarden.streams.stats import reports
from loopwarden.streams.stats.partition import PartitionStats
from tests.support.fleet import Bench, call, failure, step


def totals(bench):
    bench.report()
    return views.overview(bench.fleet, bench.now, 3600)["total"]


def test_counts_by_minute_agent_and_tool():
    bench = Bench()
    bench.send(step("a", 1, cost_usd=0.5, tokens=7), step("a", 2), failure("a"), step("b", 1))
    bench.wait(60)
    bench.send(step("a", 3, args=None))
    bench.wait()
    found = {
        (row["minute"] % 3600, row["tool"]): (row["sessions"], row["calls"], row["errors"])
        for row in views.minutes(bench.fleet)
    }
    assert found == {
        (0, None): (2, 0, 0),
        (0, "bash"): (2, 3, 0),
        (0, "search"): (1, 1, 1),
        (60, None): (1, 0, 0),
        (60, "bash"): (1, 1, 0),
    }
    assert [totals(bench)[key] for key in ("cost_usd", "tokens", "no_args")] == [0.5, 7, 1]


def test_a_duplicate_counts_once():
    bench = Bench()
    bench.send(*[step("a", 1, id="once", cost_usd=1.0)] * 3)
    assert (totals(bench)["calls"], totals(bench)["cost_usd"]) == (1, 1.0)


def test_a_checkpoint_adds_only_what_its_calls_did_not_say():
    bench = Bench()
    bench.send(step("a", 1, cost_usd=1.0), Checkpoint(session_id="a", cost_usd=1.5))
    bench.send(Checkpoint(session_id="a", cost_usd=2.0))
    assert totals(bench)["cost_usd"] == 3.5 == bench.sessions["a"].usage.cost_usd


def test_patterns_are_counted():
    bench = Bench()
    bench.send(
        call("a", "save", args={"path": "app.py"}), call("a", args="pytest", output="1 passed")
    )
    assert totals(bench)["patterns"]["verify"] == 1


def test_an_escalated_stop_is_one_kill_and_success_is_none():
    bench = Bench()
    bench.send(*[call("stuck")] * 30)
    bench.send(SessionStart(session_id="good", contract=Contract(metrics=("score>=1",))))
    bench.send(Checkpoint(session_id="good", metrics={"score": 1}))
    assert [d.action for d in bench.decisions] == ["warn", "stop", "escalate", "stop"]
    assert totals(bench)["kills"] == 1
    view = views.overview(bench.fleet, bench.now, 300)
    assert [kill["session_id"] for kill in view["kills"]] == ["stuck"]
    assert [row["session_id"] for row in view["stuck"]] == ["stuck"]


def test_names_are_capped_and_nothing_is_lost():
    bench = Bench()
    bench.send(*(step(f"s{n}", n, agent=f"agent{n}", tool=f"tool{n}") for n in range(3000)))
    assert totals(bench)["calls"] == 3000
    rows = views.minutes(bench.fleet)
    assert len({row["agent"] for row in rows}) == reports.MAX_AGENTS + 1
    assert len({row["tool"] for row in rows} - {None}) == reports.MAX_TOOLS + 1


def test_absurd_token_counts_can_still_be_reported():
    bench = Bench(partitions=1)
    bench.send(*(step(f"s{n % 3}", n, tokens=2**53) for n in range(3000)))
    assert totals(bench)["calls"] == 3000


@pytest.mark.parametrize("seed", range(5))
def test_totals_are_exact_through_crashes(seed):
    """A crash falls anywhere, even between saving the statistics and saving the sessions."""
    dice = random.Random(seed)
    steady, crashing = Bench(partitions=1), Bench(partitions=1)
    saved_stats, saved_sessions, committed = crashing.stats[0].dump(), ({}, {}), 0
    for n in range(1000):
        name = f"s{dice.randrange(12)}"
        event = dice.choice(
            [step(name, n, cost_usd=0.25), *[call(name)] * 4, SessionEnd(session_id=name)]
        )
        for bench in steady, crashing:
            bench.now += 0.3
            bench.send(event)
        if dice.random() < 0.2:
            crashing.report()
        if dice.random() < 0.05:
            crashing.report()
            saved_stats = crashing.stats[0].dump()
            if dice.random() < 0.7:
                saved_sessions = copy.deepcopy((dict(crashing.sessions), crashing.session_stats))
                committed = n + 1
        if dice.random() < 0.03:
            sessions, crashing.session_stats = copy.deepcopy(saved_sessions)
            crashing.sessions.clear()
            crashing.sessions.update(sessions)
            crashing.stats[0] = PartitionStats.load(0, saved_stats)
            for offset in range(committed, n + 1):
                crashing.judge(0, offset)
                if dice.random() < 0.2:
                    crashing.report()
    assert totals(crashing) == totals(steady)
    assert totals(steady)["kills"] > 0
    assert views.minutes(crashing.fleet) == views.minutes(steady.fleet)
    assert crashing.fleet.sessions.by_id == steady.fleet.sessions.by_id
    assert crashing.fleet.stops.since(0) == steady.fleet.stops.since(0)
    assert len(steady.fleet.stops.since(0)) == totals(steady)["kills"]


def test_a_later_format_is_a_clear_error():
    with pytest.raises(LoopwardenError, match="later release"):
        PartitionStats.load(0, msgspec.msgpack.encode([2, 0]))


def test_the_fleet_agrees_with_the_core_after_a_late_stop_and_a_second_end():
    bench = Bench()
    bench.send(step("late", 1), SessionEnd(session_id="late"), Stop(session_id="late"))
    bench.send(step("late", 2), *[call("killed")] * 5)
    bench.send(SessionEnd(session_id="killed", outcome="stopped"), SessionEnd(session_id="killed"))
    bench.report()
    late, killed = (views.summary(bench.fleet.sessions.by_id[name]) for name in ("late", "killed"))
    assert late["state"] == "running" and bench.sessions["late"].level == "continue"
    assert killed["kill"] == "confirmed"

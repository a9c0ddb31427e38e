from loopwarden.schemas import Bounds, Pardon, SessionEnd, SessionStart, Stop
from loopwarden.schemas.events import Hold
from tests.support.fleet import Bench, call, step


def child(name, parent, n=1, **fields):
    return step(name, n, parent_session_id=parent, **fields)


def stops(bench):
    return {d.session_id: d.strategy for d in bench.decisions if d.is_kill}


def test_descendants_spend_the_budget_and_are_stopped_with_the_parent():
    bench = Bench()
    bench.send(SessionStart(session_id="top", bounds=Bounds(max_cost_usd=10)), step("other", 1))
    bench.send(*(child(f"c{n}", "top", cost_usd=1.0) for n in range(6)))
    bench.send(SessionEnd(session_id="c0", outcome="success"))
    bench.wait()
    assert not stops(bench)
    bench.send(child("grandchild", "c0", cost_usd=4.0))
    bench.wait(2)
    below = ["grandchild", *(f"c{n}" for n in range(1, 6))]
    assert stops(bench) == {"top": "bound_cost", **dict.fromkeys(below, "parent_stopped")}
    assert len({bench.fleet.sessions.by_id[name].partition for name in below}) > 1


def test_a_late_child_is_stopped_and_a_pardoned_one_is_left_alone():
    bench = Bench()
    bench.send(step("top", 1), child("early", "top"), Stop(session_id="top"))
    bench.wait()
    bench.send(Pardon(session_id="early"), child("late", "top"))
    bench.wait(2)
    assert [bench.sessions[name].level for name in ("early", "late")] == ["continue", "stop"]


def test_a_parent_that_appears_after_its_children_is_charged():
    bench = Bench()
    bench.send(child("c", "top", cost_usd=3.0))
    bench.wait()
    bench.send(step("top", 1))
    bench.wait()
    assert bench.sessions["top"].usage.cost_usd == 3.0


def test_a_new_run_is_not_charged_for_the_last_one():
    bench = Bench()
    bench.send(step("top", 1), child("old", "top", cost_usd=3.0))
    bench.wait()
    bench.send(SessionEnd(session_id="top"))
    bench.wait()
    bench.send(step("top", 2), child("new", "top", cost_usd=1.0))
    bench.wait()
    assert bench.sessions["top"].usage.cost_usd == 1.0


def test_runaway_spawning_is_caught_by_number_and_by_depth():
    bench = Bench({"defaults": {"spawning": {"max_descendants": 10, "max_depth": 3}}})
    bench.send(step("wide", 1), *(child(f"w{n}", "wide") for n in range(11)))
    bench.send(step("d0", 1), *(child(f"d{n + 1}", f"d{n}") for n in range(4)))
    bench.wait(2)
    assert stops(bench)["wide"] == stops(bench)["d0"] == "runaway_spawning"
    bench.send(Pardon(session_id="wide"), child("one-more", "wide"))
    bench.wait(2)
    assert bench.sessions["wide"].level == "continue"


def test_a_circle_of_parents_settles():
    bench = Bench()
    bench.send(child("a", "b", cost_usd=1.0), child("b", "a", cost_usd=2.0), child("me", "me"))
    bench.wait(2)
    written = sum(map(len, bench.logs))
    bench.wait(5)
    assert sum(map(len, bench.logs)) == written
    assert bench.sessions["a"].usage.cost_usd == 3.0


def test_an_operators_stop_reaches_children_during_a_pause():
    bench = Bench()
    for partition in range(3):
        bench.send(Hold(session_id="*", kind="pause"), partition=partition)
    bench.send(step("top", 1), child("c", "top"), Stop(session_id="top"))
    bench.wait()
    assert bench.fleet.paused(bench.now)
    assert stops(bench) == {"top": "operator", "c": "parent_stopped"}


def test_ended_children_are_kept_while_their_parent_is():
    bench = Bench()
    bench.send(child("c", "top"), SessionEnd(session_id="c"), step("top", 1))
    bench.send(step("alone", 1), SessionEnd(session_id="alone"))
    bench.wait()
    assert [s.session_id for s in bench.fleet.sessions.expire(bench.now + 7200)] == ["alone"]
    assert {s.session_id for s in bench.fleet.sessions.expire(bench.now + 86_400)} == {"c", "top"}
    assert not bench.fleet.sessions.children


def test_a_child_that_retries_is_stopped_again():
    bench = Bench()
    bench.send(step("top", 1), child("c", "top"), *[call("top")] * 5)
    for retry in range(25):
        bench.wait()
        assert bench.sessions["c"].level == "stop"
        bench.send(
            SessionEnd(session_id="c", outcome="stopped"), child("c", "top", retry, run_id="same")
        )
        assert bench.sessions["c"].level == "continue"


def test_a_parent_that_restarts_at_once_loses_its_old_children_only():
    bench = Bench()
    bench.send(step("top", 1), child("old", "top"), child("grandchild", "old"))
    bench.wait()
    bench.send(*[call("top")] * 5, SessionEnd(session_id="top", outcome="stopped"))
    bench.send(step("top", 2), child("new", "top"))
    bench.wait(2)
    assert stops(bench).keys() == {"top", "old", "grandchild"}
    bench.send(SessionEnd(session_id="old", outcome="stopped"), child("old", "top"))
    bench.wait(2)
    assert {bench.sessions[name].level for name in ("top", "old", "new")} == {"continue"}


def test_a_reused_child_charges_each_run_of_its_parent_only_its_own():
    bench = Bench()
    for _ in range(12):
        bench.send(SessionStart(session_id="top", bounds=Bounds(max_cost_usd=5)))
        bench.send(*[child("c", "top", cost_usd=1.0), SessionEnd(session_id="c")] * 3)
        bench.wait()
        assert bench.sessions["top"].usage.cost_usd == 3.0
        bench.send(SessionEnd(session_id="top"))
        bench.wait()


def test_the_fleets_events_for_one_run_do_not_reach_the_next():
    bench = Bench()
    bench.send(step("top", 1), child("c", "top", cost_usd=1.0), step("boss", 1))
    bench.send(Stop(session_id="boss"), child("d", "boss"))
    bench.report()
    on_their_way = [event for _, event in bench.fleet.step(bench.now)]
    assert {event.session_id for event in on_their_way} == {"top", "d"}
    for name in ("top", "d"):
        bench.send(SessionEnd(session_id=name, outcome="success"), step(name, 2))
    bench.send(*on_their_way)
    assert (bench.sessions["top"].usage.cost_usd, bench.sessions["d"].level) == (0, "continue")


def test_a_child_that_reports_before_its_parents_next_run_is_spared():
    bench = Bench()
    bench.send(*[call("top")] * 5, SessionEnd(session_id="top", outcome="stopped"))
    bench.wait()
    bench.send(child("slow to report", "top"))
    bench.now += 600
    bench.send(child("of the next run", "top"))
    bench.wait()
    assert stops(bench).keys() == {"top", "slow to report"}

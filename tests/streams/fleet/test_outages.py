import msgspec
import pytest

from loopwarden.detectors import Warden
from loopwarden.schemas import SessionEnd
from loopwarden.streams.fleet import views
from loopwarden.streams.fleet.incidents import LEASE_SECONDS, Incidents
from loopwarden.streams.fleet.model import Fleet
from tests.support.fleet import Bench, call, failure, step

NAMES = [f"s{n}" for n in range(50)]
BEGAN, ENDED = ("escalate", "shared_outage"), ("continue", "shared_outage")


def retry(bench, seconds, names=NAMES, **fields):
    for _ in range(seconds // 2):
        bench.send(*(failure(name, **fields) for name in names))
        bench.wait(2)


def end(bench, names):
    bench.send(*(SessionEnd(session_id=name, outcome="failure") for name in names))


def fail_and_end(bench, count, **fields):
    names = [f"short{bench.now}-{n}" for n in range(count)]
    bench.send(*(failure(name, **fields) for name in names))
    end(bench, names)


def succeed(bench, seconds, count=5):
    """That many new sessions call the tool each second."""
    for _ in range(seconds):
        bench.send(*(step(f"new{bench.now}-{n}", 0, tool="search") for n in range(count)))
        bench.wait(1)


def restart(bench):
    saved = msgspec.msgpack.encode(bench.fleet.incidents)
    bench.fleet = Fleet(bench.limits, 3, msgspec.msgpack.decode(saved, type=Incidents))


def since(bench):
    return bench.fleet.incidents.outages["search"].since


def test_one_escalation_spares_every_session_and_recovery_is_announced():
    bench = Bench()
    retry(bench, 120)
    assert bench.announced() == [BEGAN]
    assert not bench.killed()
    bench.send(*(step(name, 1, tool="search") for name in NAMES))
    bench.wait(6)
    assert bench.announced() == [BEGAN, ENDED]
    retry(bench, 30, NAMES[:1])
    assert bench.killed() == {"s0"}


def test_the_decision_names_the_tool_and_the_error():
    bench = Bench()
    retry(bench, 2)
    [decision] = bench.decisions
    assert (decision.session_id, decision.evidence.tool, decision.halts) == ("*", "search", False)
    assert "50 sessions" in decision.reason and "connection refused" in decision.reason


def test_failures_need_no_status():
    bench = Bench()
    for _ in range(10):
        bench.send(*(call(name, output="Error: 503 Service Unavailable") for name in NAMES))
        bench.wait(2)
    assert (bench.announced(), bench.killed()) == ([BEGAN], set())


def arrive(bench, count, over, seconds=60):
    """Sessions reach the tool one after another, and each then retries every 2 s."""
    for quarter in range(seconds * 4):
        for n in range(count):
            waited = quarter - round(4 * over * n / count)
            if waited >= 0 and waited % 8 == 0:
                bench.send(failure(f"s{n}", output="503 Service Unavailable"))
        bench.wait(0.25)


@pytest.mark.parametrize(("count", "over"), [(60, 30), (8, 30), (8, 0), (3, 15)])
def test_none_is_stopped_when_most_callers_meet_a_services_failure(count, over):
    bench = Bench()
    bench.send(*(step(f"earlier{n}", 0, tool="search") for n in range(100)))
    bench.wait(1)
    arrive(bench, count, over, seconds=150)
    assert (bench.announced(), bench.killed()) == ([BEGAN], set())
    bench.send(*(step(f"s{n}", 1, tool="search") for n in range(count)))
    bench.wait(6)
    assert bench.announced() == [BEGAN, ENDED]


@pytest.mark.parametrize("count", [1, 2])
def test_one_or_two_that_retry_for_ever_are_stopped(count):
    bench = Bench()
    arrive(bench, count, 0, seconds=16 if count == 1 else 40)
    assert (bench.announced(), bench.killed()) == ([], {*NAMES[:count]})


def test_the_last_one_left_in_an_outage_is_stopped():
    bench = Bench()
    retry(bench, 10, NAMES[:8])
    retry(bench, 70, NAMES[:1])
    assert (bench.announced(), bench.killed()) == ([BEGAN, ENDED], {"s0"})


def test_a_few_that_fail_while_most_succeed_are_stopped():
    bench = Bench()
    for n in range(10):
        bench.send(*(failure(name) for name in NAMES[:8]))
        bench.wait(1)
        bench.send(*(step(name, n, tool="search") for name in NAMES[8:20]))
        bench.wait(1)
    assert (bench.announced(), bench.killed()) == ([], {*NAMES[:8]})


def test_a_small_outage_holds_no_loop_of_calls_that_succeed():
    bench = Bench()
    retry(bench, 10, NAMES[:3], tool="bash")
    bench.send(*[call("looper")] * 5)
    assert (bench.announced(), bench.killed()) == ([BEGAN], {"looper"})


def test_an_error_that_is_no_services_takes_many_sessions():
    for count, expected in [(49, ([], 49)), (50, ([BEGAN], 0))]:
        bench = Bench()
        retry(bench, 30, NAMES[:count], output="the index is locked")
        assert (bench.announced(), len(bench.killed())) == expected


def test_stops_just_before_an_outage_are_shown_as_part_of_it():
    bench = Bench()
    bench.send(*[call("looper")] * 5)
    retry(bench, 12, ["early"])
    retry(bench, 6, NAMES[:4])
    (outage,) = (decision for decision in bench.decisions if decision.scope == "fleet")
    assert outage.reason.endswith("Stopped before it was recognised: early")
    view = views.overview(bench.fleet, bench.now, 300)
    assert view["holds"]["outages"][0]["stopped"] == ["early"]
    assert {k["session_id"]: k["outage"] for k in view["kills"]} == {
        "early": "search",
        "looper": None,
    }


def test_failures_must_be_alike_recent_and_unresolved():
    bench, locked = Bench(), "the index is locked"
    bench.send(*(failure(name, output=f"no {'xy'[n % 2]} here") for n, name in enumerate(NAMES)))
    bench.send(*(failure(name, f"tool{n % 2}", locked) for n, name in enumerate(NAMES)))
    for name in NAMES:
        bench.send(failure(name, tool="flaky"))
        bench.wait(0.25)
        bench.send(step(name, 1, tool="flaky"))
    for name in NAMES:
        bench.send(failure(name, "slow", locked))
        bench.wait(2)
    assert bench.announced() == []


def test_ids_times_and_each_callers_own_address_do_not_hide_an_outage():
    bench = Bench()
    for n, name in enumerate(NAMES):
        bench.send(failure(name, "jobs", f"job {n:02}a9c2e1 died at 09:15:{n:02}"))
        bench.send(failure(name, "web", f"GET /search?q={name}: 502 Bad Gateway"))
        bench.send(failure(name, "shop", {"status": 503, "path": f"/orders/{n}"}))
        bench.send(failure(name, "read", f"no such file: {name}.py"))
    bench.wait()
    assert [decision.evidence.tool for decision in bench.decisions] == ["jobs", "web", "shop"]


def test_failures_without_a_text_must_strike_most_callers():
    for healthy, expected in [(200, []), (20, [BEGAN])]:
        bench = Bench()
        bench.send(*(step(f"fine{n}", 0, tool="search") for n in range(healthy)))
        retry(bench, 2, output=None)
        assert bench.announced() == expected


def test_other_loops_and_budgets_are_still_stopped():
    bench = Bench({"defaults": {"bounds": {"max_cost_usd": 5}}})
    retry(bench, 2)
    bench.send(*[call("looper")] * 15, *[failure("spender", cost_usd=1.0)] * 6)
    assert bench.killed() == {"looper", "spender"}


def test_an_outage_ends_when_nobody_fails_any_more():
    bench = Bench()
    retry(bench, 4)
    bench.wait(61)
    assert bench.announced() == [BEGAN, ENDED]
    retry(bench, 2)
    assert len({d.id for d in bench.decisions if d.scope == "fleet"}) == 3


def test_a_restart_announces_nothing_again_and_keeps_the_hold():
    bench = Bench()
    retry(bench, 4)
    restart(bench)
    bench.wait(5)
    retry(bench, 60)
    assert bench.announced() == [BEGAN]
    assert not bench.killed()


def test_the_hold_lapses_without_the_fleet_app():
    bench = Bench()
    retry(bench, 2)
    bench.now += LEASE_SECONDS
    bench.send(*[failure("s0")] * 15)
    assert bench.killed() == {"s0"}


def test_a_backlog_of_old_failures_is_no_outage():
    bench = Bench()
    bench.send(*map(failure, NAMES))
    bench.now += 600
    bench.wait()
    assert bench.announced() == []


def test_replaying_the_log_agrees():
    bench = Bench()
    retry(bench, 20)
    bench.wait(61)
    retry(bench, 20, NAMES[:1])
    replayed = set()
    for log in bench.logs:
        warden = Warden(bench.policy)
        replayed |= {d.id for at, event in log for d in warden.judge(event, at)}
    assert bench.killed()
    assert replayed == {d.id for d in bench.decisions if d.scope == "session"}


@pytest.mark.parametrize("count", [4, 60])
@pytest.mark.parametrize("was_busy", [False, True])
def test_new_sessions_end_an_outage_whose_own_sessions_have_ended(count, was_busy):
    bench, names = Bench(), [f"s{n}" for n in range(count)]
    succeed(bench, 3 * was_busy)
    retry(bench, 10, names)
    end(bench, names)
    succeed(bench, 4)
    assert bench.announced() == [BEGAN, ENDED]
    assert bench.decisions[-1].reason.endswith("after 13 s")


def test_sessions_that_have_ended_are_not_shown_as_failing():
    bench = Bench()
    retry(bench, 2)
    end(bench, NAMES[:20])
    bench.wait()
    bench.send(step("s0", 1))  # its next run
    bench.wait()
    assert (bench.fleet.outages.sessions("search"), bench.fleet.outages.ended("search")) == (30, 20)


def test_short_sessions_that_each_fail_once_make_an_outage_and_keep_it_up():
    bench = Bench()
    for _ in range(15):
        fail_and_end(bench, 60)
        bench.wait(10)
    assert bench.announced() == [BEGAN]
    assert "60 sessions have failed on search" in bench.decisions[0].reason
    succeed(bench, 1)
    assert bench.announced() == [BEGAN, ENDED]


@pytest.mark.parametrize(("count", "every"), [(60, 10), (60, 45), (10, 7)])
def test_an_outage_of_one_operation_of_a_busy_tool_does_not_flap(count, every):
    bench = Bench()
    succeed(bench, 2)
    for _ in range(140 // every):
        fail_and_end(bench, count)
        succeed(bench, every)
    assert bench.announced() == [BEGAN]
    succeed(bench, 61)
    assert bench.announced() == [BEGAN, ENDED]


def test_other_sessions_do_not_end_an_outage_while_its_own_wait_to_retry():
    bench = Bench()
    for _ in range(5):
        bench.send(*map(failure, NAMES))
        bench.wait(8)
        succeed(bench, 8)
    assert (bench.announced(), bench.killed()) == ([BEGAN], set())


def test_new_sessions_do_not_end_an_outage_that_came_straight_back():
    bench = Bench()
    for _ in range(6):
        fail_and_end(bench, 60)
        bench.wait(8)
        succeed(bench, 8)
    assert bench.announced() == [BEGAN, ENDED, BEGAN]


def test_an_outage_dates_from_the_first_of_several_failures_in_one_report():
    bench = Bench()
    began = bench.now
    for _ in range(3):
        bench.send(*map(failure, NAMES))
        bench.now += 4
    bench.wait()
    assert since(bench) == began


def test_an_outage_that_builds_up_slowly_dates_from_its_first_failure():
    bench, locked = Bench(), "the index is locked"
    fail_and_end(bench, 1, output=locked)  # calls succeed after this one
    bench.wait(20)
    succeed(bench, 20)
    began = bench.now
    for count in (5, 10, 15, 20, 30, 40):
        fail_and_end(bench, count, output=locked)
        bench.wait(35)
    assert (bench.announced(), since(bench)) == ([BEGAN], began)


def test_an_outage_dates_from_before_a_restart_of_the_fleet_app():
    bench = Bench()
    began = bench.now
    for _ in range(4):
        bench.send(failure("s0"))
        bench.wait(25)
    restart(bench)
    retry(bench, 2)
    assert since(bench) == began


def test_an_outage_dates_from_a_failure_that_a_slow_worker_reports_later():
    bench, slow = Bench(), Bench()
    began = slow.now
    slow.send(failure("first"))
    bench.wait(10)
    retry(bench, 2)
    slow.fleet = bench.fleet
    slow.report()
    bench.wait()
    assert since(bench) == began


def test_an_outage_never_dates_from_before_the_last_one_ended():
    bench = Bench()
    retry(bench, 2)
    for _ in range(8):
        bench.send(failure("s0"))
        bench.wait(25)
    assert bench.announced() == [BEGAN, ENDED]
    restart(bench)
    retry(bench, 2)
    first, over, second = (d for d in bench.decisions if d.scope == "fleet")
    assert since(bench) >= over.ts and first.id != second.id

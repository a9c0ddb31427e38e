import msgspec

from loopwarden.detectors import Warden
from loopwarden.streams.fleet.incidents import LEASE_SECONDS, Incidents
from loopwarden.streams.fleet.model import Fleet
from tests.support.fleet import Bench, call, failure, step

NAMES = [f"s{n}" for n in range(50)]
BEGAN, ENDED = ("escalate", "shared_outage"), ("continue", "shared_outage")


def retry(bench, seconds, names=NAMES, **fields):
    for _ in range(seconds // 2):
        bench.send(*(failure(name, **fields) for name in names))
        bench.wait(2)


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


def test_one_session_too_few_is_no_outage():
    bench = Bench()
    retry(bench, 30, NAMES[:49])
    assert bench.announced() == []
    assert len(bench.killed()) == 49


def test_failures_must_be_alike_recent_and_unresolved():
    bench = Bench()
    bench.send(*(failure(name, output=f"no {'xy'[n % 2]} here") for n, name in enumerate(NAMES)))
    bench.send(*(failure(name, tool=f"tool{n % 2}") for n, name in enumerate(NAMES)))
    for name in NAMES:
        bench.send(failure(name, tool="flaky"))
        bench.wait(0.25)
        bench.send(step(name, 1, tool="flaky"))
    for name in NAMES:
        bench.send(failure(name, tool="slow"))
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
    saved = msgspec.msgpack.encode(bench.fleet.incidents)
    bench.fleet = Fleet(bench.limits, 3, msgspec.msgpack.decode(saved, type=Incidents))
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
    retry(bench, 20, NAMES[:5])
    replayed = set()
    for log in bench.logs:
        warden = Warden(bench.policy)
        replayed |= {d.id for at, event in log for d in warden.judge(event, at)}
    assert bench.killed()
    assert replayed == {d.id for d in bench.decisions if d.scope == "session"}

from loopwarden.schemas import SessionEnd
from tests.support.fleet import Bench, call, step

NAMES = [f"s{n}" for n in range(30)]


def loop(bench, seconds, names=NAMES):
    for _ in range(seconds):
        killed = bench.killed()
        bench.send(*(call(name) for name in names if name not in killed))
        bench.wait()


def test_there_is_no_cap_by_default():
    bench = Bench()
    loop(bench, 15)
    assert len(bench.killed()) == 30
    assert sum(map(len, bench.logs)) < 30 * 15


def test_a_burst_cannot_overshoot():
    bench = Bench(max_stops_per_minute=5)
    bench.wait()
    bench.send(*(call(name) for name in NAMES for _ in range(20)))
    bench.wait()
    bench.send(*(call(name) for name in NAMES for _ in range(20)))
    assert len(bench.killed()) == 5


def test_everyone_is_stopped_in_turn_and_the_cap_is_announced_once():
    bench = Bench(max_stops_per_minute=12)
    bench.wait()
    loop(bench, 150)
    stops = [at for at, d in zip(bench.times, bench.decisions, strict=True) if d.is_kill]
    assert len(stops) == 30
    assert max(sum(at <= other < at + 60 for other in stops) for at in stops) == 12
    assert bench.announced() == [("escalate", "stop_cap"), ("continue", "stop_cap")]


def test_below_the_cap_a_stop_comes_as_early_as_without_it():
    capped, free = Bench(max_stops_per_minute=5), Bench()
    for bench in capped, free:
        bench.wait()
        loop(bench, 15, NAMES[:3])
    assert capped.decisions == free.decisions


def test_a_permit_passes_on_from_a_session_that_does_not_use_it():
    bench = Bench(max_stops_per_minute=1)
    bench.wait()
    bench.send(*[call("idle")] * 4, *[call("gone")] * 4)
    bench.wait()
    bench.send(SessionEnd(session_id="gone"))
    loop(bench, 45, ["busy"])
    assert bench.killed() == {"busy"}


def test_budgets_are_not_capped():
    bench = Bench({"defaults": {"bounds": {"max_cost_usd": 1}}}, max_stops_per_minute=1)
    bench.wait()
    bench.send(*(step(name, 1, cost_usd=2.0) for name in NAMES))
    assert len(bench.killed()) == 30

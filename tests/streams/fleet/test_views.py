import orjson

from loopwarden.schemas import SessionEnd
from loopwarden.schemas.events import Pardon
from loopwarden.streams.fleet import views
from loopwarden.streams.fleet.sessions import KEEP_SECONDS
from tests.support.fleet import Bench, call, step, turn


def overview(bench):
    bench.wait()
    return views.overview(bench.fleet, bench.now, 300)


def test_what_became_of_each_kill():
    bench = Bench()
    names = ["waiting", "ignored", "confirmed", "ended", "lifted"]
    bench.send(*(call(name) for name in names for _ in range(5)))
    bench.send(*[call("ignored")] * 10, Pardon(session_id="lifted"))
    bench.send(SessionEnd(session_id="confirmed", outcome="stopped"))
    bench.send(SessionEnd(session_id="ended", outcome="failure"))
    view = overview(bench)
    assert sorted((k["session_id"], k["kill"]) for k in view["kills"]) == sorted(
        zip(names, names, strict=True)
    )
    worst, _ = view["stuck"]
    assert (worst["session_id"], worst["state"]) == ("ignored", "escalate")
    assert "called 5 times" in worst["reason"]


def test_a_proxy_confirms_a_kill_unless_the_model_goes_on():
    bench, labels = Bench(), {"loopwarden.proxy": True}
    bench.send(*(call(name, labels=labels) for name in ("blocked", "going on") for _ in range(9)))
    bench.send(*(turn("going on") for _ in range(3)))
    view = overview(bench)
    assert {k["session_id"]: k["kill"] for k in view["kills"]} == {
        "blocked": "confirmed",
        "going on": "ignored",
    }
    assert [each["session_id"] for each in view["stuck"]] == ["going on"]


def test_lists_are_cut_to_a_page_and_an_exact_match_comes_first():
    bench = Bench()
    for n in range(120):
        bench.send(*[call(f"s{n}")] * 3)
        bench.now += 0.1
    view = overview(bench)
    assert (view["sessions"]["stuck"], len(view["stuck"])) == (120, views.PAGE)
    found = views.search(bench.fleet, "s1")
    assert (found["count"], found["sessions"][0]["session_id"]) == (31, "s1")


def test_the_charts_add_up_to_the_totals_and_all_is_forgotten_in_time():
    bench = Bench()
    for n in range(100):
        bench.send(step(f"s{n % 7}", n, cost_usd=0.5))
        bench.now += 1.7
    view = overview(bench)
    assert (
        sum(point["calls"] for point in view["series"]["points"]) == view["total"]["calls"] == 100
    )
    assert sum(point["cost_usd"] for point in view["series"]["points"]) == 50
    bench.fleet.expire(bench.now + KEEP_SECONDS)
    assert bench.fleet.sessions.by_id == {}
    assert views.minutes(bench.fleet) == []


def test_absurd_token_counts_do_not_break_the_page():
    bench = Bench()
    bench.send(*(step(f"s{n}", 0, tool=f"t{n % 9}", tokens=2**53) for n in range(3000)))
    assert orjson.dumps(overview(bench))

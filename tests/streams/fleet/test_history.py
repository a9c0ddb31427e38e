"""Totals by the hour, for 30 days."""

import random
from collections import Counter

import msgspec
import pytest

from loopwarden.schemas import Pardon, UserTurn
from loopwarden.streams.fleet import views
from loopwarden.streams.fleet.breakdown import Breakdown
from loopwarden.streams.fleet.totals import HISTORY_SECONDS, HOUR, MAX_HOUR_BYTES, range_start
from tests.support.fleet import Bench, call, step, turn


def grouped(bench, by, span=HISTORY_SECONDS, sort="cost_usd", offset=0):
    parts = bench.fleet.totals.parts_since(range_start(bench.now - span, bench.now))
    return views.totals.grouped(parts, by, sort, offset)


def costs(bench, by, span=HISTORY_SECONDS):
    return {row["name"]: row["cost_usd"] for row in grouped(bench, by, span)["items"]}


@pytest.mark.parametrize("seed", range(4))
def test_every_range_is_exact_through_restarts_and_repeated_reports(seed):
    """Partitions fall idle, workers report late, and the fleet app reads old reports again."""
    dice, bench, sent = random.Random(seed), Bench(), []
    for n in range(400):
        bench.now += dice.choice([1, 20, 70, 70, 900, 5000, 40_000])
        agent, cost = dice.choice("abc"), dice.randrange(1, 9) / 4
        bench.send(step(f"s{n}", n, agent=agent, cost_usd=cost))
        sent.append((bench.now, agent, cost))
        if dice.random() < 0.3:
            bench.sweep()
        if dice.random() < 0.1:
            bench.restart_fleet()
            for report in bench.reports[-dice.randrange(1, 30) :]:
                bench.fold(report)
        if dice.random() < 0.5:
            continue
        bench.report()
        span = dice.choice(views.SPANS)
        view, expected = views.overview(bench.fleet, bench.now, span), Counter()
        for at, agent, cost in sent:
            expected[agent] += cost * (at >= view["since"])
        assert costs(bench, "agent", span) == +expected
        in_chart = sum(point["cost_usd"] for point in view["series"]["points"])
        assert view["total"]["cost_usd"] == in_chart == expected.total()
    assert sent[0][0] < bench.now - HISTORY_SECONDS / 2


def test_the_figure_and_the_chart_agree_while_a_cost_ages_out():
    bench, seen = Bench(), set()
    bench.now += 7
    bench.send(step("s", 1, cost_usd=12.25))
    bench.report()
    for _ in range(80):
        bench.now += 5
        view = views.overview(bench.fleet, bench.now, 300)
        seen.add((view["total"]["cost_usd"], sum(p["cost_usd"] for p in view["series"]["points"])))
    assert seen == {(12.25, 12.25), (0, 0)}


def test_old_minutes_and_hours_leave_the_table():
    bench = Bench(partitions=1)
    for n in range(6 * 24 * 32):
        bench.send(step("s", n))
        bench.report()
        bench.now += 600
        if n % 50 == 0:
            bench.sweep()
    bench.sweep()
    kinds = Counter(name.partition("/")[0] for name in bench.rows)
    assert 719 <= kinds["hour"] <= 721
    assert kinds["minute"] <= 12


def test_spend_by_model_and_by_label():
    bench = Bench()
    labels = {"tenant": "acme", "tier": 2, "loopwarden.proxy": True}
    bench.send(turn("a", 1.0, labels=labels), turn("a", 2.0, model="m2"), step("a", 1, cost_usd=4))
    bench.send(turn("b", 8.0, labels={"tenant": "zenith"}), turn("c", 16.0))
    bench.report()
    assert costs(bench, "model") == {"m1": 25, "m2": 2, "(no model)": 4}
    assert costs(bench, "label") == {"tenant=acme": 7, "tier=2": 7, "tenant=zenith": 8}


def test_the_agent_that_spent_most_is_first_among_many():
    bench = Bench()
    bench.send(
        *(step(f"s{n}", k, agent=f"a{n}", cost_usd=0.25) for n in range(130) for k in (1, 2))
    )
    bench.send(step("quiet", 1, agent="dear", cost_usd=500))
    bench.report()
    first, last = grouped(bench, "agent"), grouped(bench, "agent", offset=100)
    assert (first["count"], first["items"][0]["name"], len(last["items"])) == (131, "dear", 31)


def test_an_hour_keeps_its_largest_names_within_its_size_and_loses_no_spend():
    bench = Bench()
    for minute in range(61):
        for n in range(30):
            name = f"{minute}-{n}" * 30
            own = {"agent": name, "model": name, "labels": {"request": name}}
            bench.send(turn(name, 64.0 if (minute, n) == (40, 7) else 0.25, **own))
        bench.report()
        bench.now += 60
    bench.sweep()
    [hour] = bench.fleet.totals.hours.values()
    assert MAX_HOUR_BYTES / 2 < len(msgspec.msgpack.encode(hour.breakdown)) <= MAX_HOUR_BYTES
    for table in (hour.breakdown.agents, hour.breakdown.models, hour.breakdown.labels["request"]):
        assert sum(each.cost_usd for each in table.values()) == 1799 / 4 + 64
        assert [name[:4] for name, each in table.items() if each.cost_usd == 64] == ["40-7"]


def test_only_progress_after_a_warning_is_a_recovery():
    bench = Bench({"agents": {"trial": {"shadow": True}}})
    for name in ("recovers", "pardoned", "spoken to", "stopped", "in shadow"):
        bench.send(*[call(name, agent="trial" if name == "in shadow" else "coder")] * 3)
    bench.send(*(step("recovers", n) for n in range(4)), Pardon(session_id="pardoned"))
    bench.send(*(step("in shadow", n, agent="trial") for n in range(4)))
    bench.send(UserTurn(session_id="spoken to"), *[call("stopped")] * 3)
    bench.report()
    total = Breakdown.of_parts(
        bench.fleet.totals.parts_since(range_start(bench.now - HOUR, bench.now))
    ).total
    assert total.decisions["warn exact_repeat"] == 4
    assert total.recoveries == {"exact_repeat": 1, "shadow exact_repeat": 1}

"""`loopwarden report`, with a real worker and fleet app."""

import json
import signal
import time

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from loopwarden.client.kafka import producer
from loopwarden.schemas import SessionEnd
from loopwarden.streams.faust_adapter import Row
from tests.released.services import Topics
from tests.support.fleet import Bench, Site, call, step, turn
from tests.support.kafka import eventually, records, run, send

MARKUP = "<script>alert('$x')</script>"
DAY = 86_400


@pytest.fixture
def report(cli, tmp_path):
    def read(*flags):
        done = cli("report", "--json", *flags, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return read


def looped(name, calls, outcome, **fields):
    ended = SessionEnd(session_id=name, outcome=outcome)
    return [*[call(name, cost_usd=1, **fields)] * calls, ended]


def test_a_week_with_a_review_and_with_the_fleet_app_down(connection, spawn, cli, report, tmp_path):
    (policy := tmp_path / "policy.toml").write_text("[agents.trial]\nshadow = true\n")
    spawn("worker", "--policy", policy)
    send(connection, [*looped("killed", 5, "stopped"), *looped("mistake", 5, "stopped")])
    send(connection, looped("dry", 12, "failure", agent="trial"))
    send(connection, [*[call("recovers")] * 3, *(step("recovers", n) for n in range(3))])
    send(connection, [turn("chat", 50, agent=MARKUP, model=MARKUP, labels={MARKUP: MARKUP})])
    early = eventually(lambda: (found := report())["spend"]["cost_usd"] == 72 and found)
    assert "No fleet app has stored any history" in early["notes"][0]

    site = Site()
    fleet = spawn("fleet", "--port", site.port)
    [stop] = eventually(lambda: site.get("stops", q="mistake")["items"])
    assert site.request("api/review", {"id": stop["id"], "verdict": "wrong"})[0] == 200
    eventually(lambda: site.get("stop", id=stop["id"])["stop"]["review"])
    assert fleet.stop(signal.SIGINT) == 0
    send(connection, [step("later", 1, cost_usd=8)])

    found = eventually(lambda: (found := report())["spend"]["cost_usd"] == 80 and found)
    spend, stops, savings = found["spend"], found["stops"], found["savings"]
    assert not any("fleet app" in note for note in found["notes"])
    assert found["until"] - found["since"] == pytest.approx(7 * DAY + 1800, abs=1801)
    assert [(each["name"], each["cost_usd"]) for each in spend["by_agent"]] == [
        (MARKUP, 50),
        ("coder", 18),
        ("trial", 12),
    ]
    assert {e["name"]: e["cost_usd"] for e in spend["by_model"]} == {MARKUP: 50, "(no model)": 30}
    assert spend["by_label"] == {MARKUP: [{"name": MARKUP, "cost_usd": 50, "tokens": 100}]}
    counts = {"enforced": 2, "shadow": 1, "right": 0, "wrong": 1, "unreviewed": 2}
    assert (stops["by_rule"], stops["confirmations"]["confirmed"]) == ({"exact_repeat": counts}, 2)
    assert (found["warnings"]["warned"], found["warnings"]["recovered"]) == (3, 1)
    assert (savings["shadow"]["cost_usd"], savings["estimate"]["cost_usd"]) == (7, 20)
    assert report("--assume-steps", 3)["savings"]["estimate"]["cost_usd"] == 3
    assert not (tmp_path / "report.html").exists()

    done = cli("report", cwd=tmp_path)
    assert "$80.00 spent; stops: 2 enforced, 1 in shadow mode, 1 marked wrong" in done.stdout
    page = (tmp_path / "report.html").read_text()
    assert (page.count("&lt;script&gt;"), page.count("<script")) == (4, 0)
    assert savings["estimate"]["assumption"] in page
    assert "1 marked wrong" in page


def test_a_stored_month_reaches_the_report_and_the_dashboard(connection, spawn, cli, report):
    bench = Bench(partitions=8, now=time.time() - 32.5 * DAY)
    for day in range(32):
        bench.now += DAY
        bench.send(*looped(f"day {day}", 5, "stopped"))
        bench.report()
    bench.now = time.time() - 3 * DAY  # the fleet app has the rest to close and to drop
    bench.sweep()
    assert cli("topics", "--create").returncode == 0
    run(store(connection, bench.rows))

    site = Site()
    spawn("fleet", "--port", site.port)
    eventually(lambda: any(r.value is None for r in records(connection, changelog(connection))))
    for since, span, days in [("1d", DAY, 1), ("7d", 7 * DAY, 7), ("90d", 30 * DAY, 30)]:
        found, view = report("--since", since), site.get("overview", span=span)
        assert found["spend"]["cost_usd"] == view["total"]["cost_usd"] == 5 * days
        assert found["stops"]["enforced"] == site.get("stops", span=span)["count"] == days
    assert "kept for 30 days" in found["notes"][0]


def test_it_says_when_its_figures_are_too_low(connection, spawn, report):
    def noted(text):
        return any(text in note for note in report()["notes"])

    def run_fleet_until(cost_usd):
        fleet = spawn("fleet", "--port", (site := Site()).port)
        eventually(lambda: site.get("overview", span=3600)["total"]["cost_usd"] == cost_usd)
        assert fleet.stop(signal.SIGINT) == 0

    worker = spawn("worker", "--partitions", 1)
    eventually(lambda: '"Ready"' in worker.err())
    send(connection, [step("first", 1, cost_usd=1)])
    run_fleet_until(1)
    send(connection, looped("missed", 5, "stopped"))
    eventually(lambda: report()["stops"]["confirmations"]["confirmed"])
    assert worker.stop(signal.SIGINT) == 0
    with Topics(connection) as topics:
        gone = TopicPartition(connection.topics.totals, 0, topics.ends("totals")[0])
        admin = AdminClient(topics.settings)
        admin.delete_records([gone])[gone].result(60)
    send(connection, [step("unread", 1, cost_usd=2)])
    assert noted("No worker is running, so this leaves out up to 1 event")
    assert noted("figures are too low")

    spawn("worker")
    eventually(lambda: report()["spend"]["cost_usd"] >= 3)
    run_fleet_until(report()["spend"]["cost_usd"])
    assert (noted("were deleted before the fleet app"), noted("No worker")) == (True, False)


def test_a_whole_hour_is_where_it_begins(connection, cli, report):
    assert cli("topics", "--create").returncode == 0
    hour = int(time.time() - DAY) // 3600 * 3600
    assert {report("--since", hour)["since"] for _ in range(3)} == {hour}


def changelog(connection):
    return connection.topics.fleet_changelog


async def store(connection, rows):
    async with producer(connection) as kafka:
        for name, value in rows.items():
            row = Row.of(0, name, -1, None, "earlier", value)
            await kafka.send_and_wait(changelog(connection), row.stored, row.key, 0)


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ((), "does not exist; is --prefix right?"),
        (("--since", "last week"), "is not a time"),
        (("--since", "2099-01-01"), "in the future"),
    ],
)
def test_a_mistake_is_named(connection, cli, flags, complaint):
    done = cli("report", "--json", *flags)
    assert (done.returncode > 0, done.stdout) == (True, "")
    assert complaint in done.stderr

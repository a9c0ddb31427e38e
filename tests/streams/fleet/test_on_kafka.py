"""A worker and a fleet app, as processes on real Kafka."""

import json
import signal
from collections import Counter

import pytest

from loopwarden.schemas import SessionEnd, ToolCall, encode
from tests.support.fleet import Site, call, failure, running, step
from tests.support.kafka import decisions, eventually, looping, records, send

POLICY = "[agents.thrifty.bounds]\nmax_cost_usd = 1.0\n"
QUICK = ("--session-timeout", 3)


@pytest.fixture(scope="module")
def stack(broker, tmp_path_factory):
    with running(broker, tmp_path_factory.mktemp("fleet"), policy=POLICY) as started:
        yield started


def flags(connection):
    return "--broker", connection.broker, "--prefix", connection.prefix


def kills(connection, start=""):
    found = (d for d in decisions(connection) if d.is_kill and d.session_id.startswith(start))
    return {decision.session_id: decision.strategy for decision in found}


def announced(connection):
    return [(d.action, d.strategy) for d in decisions(connection) if d.scope == "fleet"]


def held(connection):
    log = records(connection, connection.topics.events)
    return {record.partition for record in log if b'"outage"' in record.value}


def judged(site, session_id, calls):
    eventually(lambda: site.get("session", id=session_id)["session"]["calls"] == calls)


def test_an_outage_is_one_escalation_and_spares_those_who_retry(stack):
    connection, site = stack
    names = [f"retry-{n}" for n in range(50)]
    send(connection, [failure(name) for name in names])
    eventually(lambda: len(held(connection)) == 8)
    send(connection, [failure(name) for _ in range(7) for name in names])
    send(connection, [*looping("retry-other"), failure("retry-dear", agent="thrifty", cost_usd=2)])
    eventually(lambda: len(kills(connection, "retry")) >= 2)
    eventually(lambda: all(site.get("session", id=n)["session"]["calls"] >= 8 for n in names))

    assert kills(connection, "retry") == {"retry-other": "exact_repeat", "retry-dear": "bound_cost"}
    assert announced(connection) == [("escalate", "shared_outage")]
    assert [each["tool"] for each in site.get("overview")["holds"]["outages"]] == ["search"]

    send(connection, [step(name, 1, tool="search") for name in names])
    eventually(lambda: announced(connection)[1:] == [("continue", "shared_outage")])
    send(connection, looping("retry-late", tool="search", status="error"))
    eventually(lambda: "retry-late" in kills(connection))


def test_a_family_across_partitions_shares_a_budget_and_a_stop(stack):
    connection, site = stack
    children = [f"family-{n}" for n in range(8)]
    send(connection, [step("family", 0, agent="thrifty")])
    send(connection, [step(n, 0, parent_session_id="family", cost_usd=0.15) for n in children])
    expected = {"family": "bound_cost"} | dict.fromkeys(children, "parent_stopped")
    eventually(lambda: kills(connection, "family") == expected)
    log = records(connection, connection.topics.events)
    assert len({record.partition for record in log if record.key.startswith(b"family")}) > 2
    assert site.get("session", id="family")["children"] == 8


def test_the_switch_pauses_enforcement_everywhere(stack, cli):
    connection, site = stack
    names = [f"paused-{n}" for n in range(20)]
    assert cli("enforcement", "pause", "--minutes", 30, *flags(connection)).returncode == 0
    send(connection, [call(name) for name in names for _ in range(7)])
    for name in names:
        judged(site, name, 7)
    assert site.get("overview")["holds"]["paused"]
    assert not kills(connection, "paused")
    said = cli("enforcement", "status", *flags(connection)).stdout
    assert said.startswith("Enforcement is paused for another")

    assert cli("enforcement", "resume", *flags(connection)).returncode == 0
    send(connection, [call(name) for name in names])
    eventually(lambda: len(kills(connection, "paused")) == 20)
    eventually(lambda: not site.get("overview")["holds"]["paused"])


def test_replay_agrees_with_all_that_was_held_back(stack, cli, tmp_path):
    """It follows the tests above, so as to replay their holds too."""
    connection, _ = stack
    send(connection, looping("last"))
    eventually(lambda: "last" in kills(connection))
    (tmp_path / "policy.toml").write_text(POLICY)
    options = "--json", "--policy", tmp_path / "policy.toml", *flags(connection)
    replay = cli("replay", "--from-topic", *options)
    assert replay.returncode == 0, replay.stderr
    live = [encode(d).decode() for d in decisions(connection) if d.scope == "session"]
    assert sorted(replay.stdout.splitlines()) == sorted(live)


def test_the_cap_lets_only_so_many_be_stopped(broker, tmp_path):
    with running(broker, tmp_path, "--max-stops-per-minute", 3) as (connection, site):
        events = connection.topics.events
        eventually(lambda: len({record.partition for record in records(connection, events)}) == 8)

        def capped():
            send(connection, [call(f"s{n}") for n in range(20)])
            return ("escalate", "stop_cap") in announced(connection)

        eventually(capped)
        assert len(kills(connection)) == 3
        assert site.get("overview")["holds"]["cap"]["stops"] == 3


def totals(site):
    found = Counter()
    for cell in site.get("minutes"):
        for name in ("calls", "errors", "tokens", "kills"):
            found[cell["agent"], name] += cell[name]
    return +found


def test_totals_stay_exact_through_crashes_of_workers_and_the_fleet_app(connection, spawn):
    site, expected, rounds = Site(), Counter(), iter(range(100))

    def traffic():
        n = next(rounds)
        events = [
            step(f"s{s}", 5 * n + i, agent=f"a{s % 3}", tokens=s, status="ok" if s % 7 else "error")
            for i in range(5)
            for s in range(60)
        ]
        events += [*looping(f"stuck{n}", agent="a0"), SessionEnd(session_id=f"stuck{n}")]
        for event in events:
            if isinstance(event, ToolCall):
                expected[event.agent, "calls"] += 1
                expected[event.agent, "errors"] += event.status == "error"
                expected[event.agent, "tokens"] += event.tokens or 0
        expected["a0", "kills"] += 1
        send(connection, events)

    def settled():
        eventually(lambda: totals(site) == +expected)

    fleet = spawn("fleet", "--port", site.port, *QUICK)
    often = spawn("worker", "--checkpoint-seconds", 0.3, *QUICK)
    never = spawn("worker", "--checkpoint-seconds", 3600, *QUICK)  # all that it counts is lost
    eventually(lambda: all('"Ready"' in worker.err() for worker in (often, never)))
    for _ in range(2):
        traffic()
        settled()
    traffic()
    never.stop(signal.SIGKILL)
    fleet.stop(signal.SIGKILL)
    traffic()
    fleet = spawn("fleet", "--port", site.port, *QUICK)
    settled()

    assert (often.stop(), fleet.stop()) == (0, 0)
    spawn("fleet", "--port", site.port)  # with no worker to tell it anything again
    assert totals(site) == +expected
    assert site.get("overview")["sessions"]["known"] == 64
    timeline = site.get("session", id="stuck0")["steps"]
    assert [each.get("times") for each in timeline if "tool" in each] == [1, 2, 3, 4, 5]
    assert "error" not in {json.loads(line)["level"] for line in fleet.err().splitlines()}


def test_a_second_fleet_app_stands_by_and_takes_over(connection, spawn):
    sites = Site(), Site()
    apps = [spawn("fleet", "--port", site.port) for site in sites]

    def answers():
        found = [site.request("readyz") for site in sites]
        return (
            {status for status, _ in found} == {200, 503} and "standing by" in str(found) and found
        )

    leader = [status for status, _ in eventually(answers)].index(200)
    assert apps[leader].stop() == 0
    assert sites[1 - leader].get("overview")["sessions"]["known"] == 0


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("--host", "0.0.0.0"), "needs --token"),
        (("--slack", "hooks/secret"), "expected an http:// or https:// address"),
    ],
)
def test_bad_settings_are_refused_at_once(cli, connection, arguments, complaint):
    result = cli("fleet", "--port", Site().port, *arguments)
    assert result.returncode != 0
    assert complaint in result.stderr
    assert "secret" not in result.stderr


def test_a_pause_with_a_mistyped_prefix_does_not_pass_for_done(cli, connection):
    result = cli("enforcement", "pause")
    assert (result.returncode, result.stdout) == (1, "")
    assert "is --prefix right?" in result.stderr

"""Budgets across sessions, and spend that goes unseen, with real processes on real Kafka."""

import json
import signal
import time

import pytest

from loopwarden.schemas import SessionStart, encode
from loopwarden.schemas.events import BudgetScope, Hold
from loopwarden.schemas.policy import load_policy
from tests.support.fleet import Site, step, turn
from tests.support.kafka import decisions, eventually, records, send
from tests.support.workers import Worker, replayed

POLICY = '[budgets.tenants]\nlabel = "tenant"\nmax_cost_usd = 1\nper = "day"\n'
QUICK = ("--session-timeout", 3)


@pytest.fixture
def policy(tmp_path):
    if (left := -time.time() % 86_400) < 180:  # a test must lie within one day
        time.sleep(left)
    (path := tmp_path / "policy.toml").write_text(POLICY)
    return path


def spend(session_id, usd=0.0, tenant="acme"):
    return turn(session_id, usd, labels={"tenant": tenant})


def actions(connection, session_id):
    return [d.action for d in decisions(connection) if d.session_id == session_id]


def held(connection, copies):
    """Wait until the fleet app has written so many holds to each partition."""

    def count():
        return sum(b'"budget","' in r.value for r in records(connection, connection.topics.events))

    eventually(lambda: count() >= 8 * copies)


def spent(site):
    return {
        s["value"]: s["spent_usd"] for b in site.get("overview")["budgets"] for s in b["scopes"]
    }


def test_from_the_warning_to_an_extension_through_crashes(connection, spawn, cli, policy):
    site, worker = Site(), Worker(spawn, "--policy", policy, *QUICK).ready()
    eventually(lambda: "Not enforced: no fleet app" in cli("status").stdout)
    refused = cli("budget", "extend", "tenants", "acme", "--usd", 1)
    assert refused.returncode == 1 and "loopwarden fleet" in refused.stderr

    send(connection, [*(spend(f"a{n}", 0.1) for n in range(8)), spend("other", 0.5, "globex")])
    fleet = spawn("fleet", "--port", site.port, *QUICK)
    held(connection, 1)
    send(connection, [spend("a0", 0.1), spend("a1", 0.1)])
    held(connection, 2)
    late = SessionStart(session_id="late", labels={"tenant": "acme"})
    send(connection, [spend("a0"), late, spend("other", 0, "globex")])
    eventually(lambda: actions(connection, "a0") == ["warn", "stop"])
    eventually(lambda: actions(connection, "late") == ["stop"])

    fleet.stop(signal.SIGKILL)
    worker.process.stop(signal.SIGKILL)
    fleet = spawn("fleet", "--port", site.port, *QUICK)
    Worker(spawn, "--policy", policy, "--no-totals")
    send(connection, [spend("after", 0.25)])
    eventually(lambda: actions(connection, "after") == ["stop"])
    eventually(lambda: spent(site) == {"acme": 1.25, "globex": 0.5})
    eventually(lambda: "acme $1.25 of $1.00 reached" in " ".join(cli("status").stdout.split()))

    for words, complaint in [(["tenant", "acme"], "have tenants"), (["tenants"], "each tenant")]:
        assert complaint in cli("budget", "extend", *words, "--usd", 1).stderr
    assert "not enough" in cli("budget", "extend", "tenants", "acme", "--usd", 0.1).stderr
    done = cli("budget", "extend", "tenants", "acme", "--usd", 3.9)
    assert done.returncode == 0 and "tenant acme may spend $5.00 until 00:00 UTC" in done.stdout
    for name in ("a0", "late", "after"):  # although they send nothing
        eventually(lambda name=name: actions(connection, name)[-1] == "continue")

    assert (actions(connection, "*"), actions(connection, "other")) == (["escalate"], [])
    live = {encode(d).decode() for d in decisions(connection) if d.scope == "session"}
    assert replayed(cli, "--from-topic", "--policy", policy) == live

    assert fleet.stop() == 0
    assert [*json.loads(cli("status", "--json").stdout)["unenforced_budgets"]] == ["tenants"]


def test_a_worker_lifts_stops_when_the_period_ends_or_the_budget_goes(connection, spawn, policy):
    Worker(spawn, "--policy", policy).ready()
    (budget_id,) = load_policy(policy).budgets
    for tenant, seconds in ("brief", 3), ("long", 3600):
        scope = BudgetScope(budget_id, tenant, time.time() + seconds)
        hold = Hold(session_id="*", kind="budget", scope=scope, usd=1)
        send(connection, [hold, spend(tenant, 0, tenant)])
    eventually(lambda: actions(connection, "brief") == ["stop", "continue"])
    assert actions(connection, "long") == ["stop"]
    policy.write_text("version = 1\n")
    eventually(lambda: actions(connection, "long") == ["stop", "continue"])


def test_spend_that_goes_unseen_is_logged_once_and_shown(connection, spawn, cli, policy):
    policy.write_text("[agents.mute.bounds]\nmax_cost_usd = 0.5\n")
    resent = turn("paid", 0.25, id="turn-1", agent="talker")
    events = [step(f"s{s}", n, agent="mute") for s in range(12) for n in range(4)]
    events += [turn(f"t{n}", agent="talker", model="[red]own\x1b") for n in range(12)]
    send(connection, [*events, resent, resent])
    assert "Model [red]own has no price" in cli("status").stdout

    worker = Worker(spawn, "--policy", policy)
    eventually(lambda: worker.metric("events_total") == 62)
    totals = [worker.metric(f"{name}_total") for name in ("model_turns", "cost_usd", "tokens")]
    assert (totals, worker.metric("cost_gaps")) == ([13, 0.25, 1300], 2)
    assert len(worker.logged("Spend goes unseen")) == 2
    shown = eventually(lambda: "mute sends" in (text := cli("status").stdout) and text)
    assert shown.count("Agent mute sends no cost, so max_cost_usd cannot stop it") == 1
    assert shown.count("LOOPWARDEN_PRICES") == 1
    assert ["talker", "0", "-", "0%", "14"] in [line.split()[:5] for line in shown.splitlines()]

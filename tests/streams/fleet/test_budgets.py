"""Budgets across sessions: the core, the workers' counts and the fleet model, in memory."""

import pytest

from loopwarden.detectors import Holds
from loopwarden.detectors.rules import shared_budget
from loopwarden.schemas import (
    Checkpoint,
    InvalidPolicy,
    Pardon,
    Policy,
    Resume,
    SessionEnd,
    SessionStart,
    Stop,
    UserTurn,
)
from loopwarden.schemas.budgets import MAX_SCOPES
from loopwarden.schemas.events import BudgetScope, Hold, Tick
from loopwarden.streams.fleet import views
from loopwarden.streams.fleet.model import Fleet
from loopwarden.streams.stats.partition import PartitionStats
from tests.support.fleet import Bench, call, step, turn

TENANTS = {"label": "tenant", "max_cost_usd": 1, "per": "hour"}


def policy(more=None, **settings):
    return {"budgets": {"tenants": TENANTS | settings}} | (more or {})


def spend(session_id, usd=0.0, tenant="acme", **fields):
    return turn(session_id, usd, labels={"tenant": tenant}, **fields)


def everywhere(bench, hold):
    for partition in range(len(bench.logs)):
        bench.send(hold, partition=partition)


def extend(bench, usd, value="acme", command="command-1"):
    (budget,) = bench.fleet.budgets.states(bench.now)
    scope = BudgetScope(budget.id, value, budget.until)
    everywhere(bench, Hold(session_id="*", id=command, kind="extension", scope=scope, usd=usd))
    bench.wait()


def actions(bench, session_id):
    return [d.action for d in bench.decisions if d.session_id == session_id]


def spent(bench):
    return {s.value: s.spent_usd for b in bench.fleet.budgets.states(bench.now) for s in b.scopes}


def used_up(*arguments, **limits):
    """Tenant acme has spent its dollar, and session `s` has been heard from since."""
    bench = Bench(*arguments or [policy()], **limits)
    bench.send(*(spend(f"early-{n}", 0.1) for n in range(10)))
    bench.wait()
    bench.send(spend("s"))
    return bench


def test_a_warning_then_stops_in_that_scope_only_and_one_alert():
    bench = Bench(policy())
    bench.send(*(spend(f"a{n}", 0.1) for n in range(8)), spend("other", 0.7, "globex"))
    bench.wait()
    bench.send(spend("a0", 0.1), spend("a0", 0.1))
    assert (actions(bench, "a0"), bench.announced()) == (["warn"], [])
    assert views.overview(bench.fleet, bench.now, 300)["sessions"]["stuck"] == 0
    bench.wait()
    late = SessionStart(session_id="late", labels={"tenant": "acme"})
    bench.send(spend("a0", 0.1), spend("a1", 0.1), late, spend("other", 0, "globex"), turn("free"))
    bench.wait(60)
    assert bench.killed() == {"a0", "a1", "late"}
    (alert,) = (d for d in bench.decisions if d.scope == "fleet")
    assert (alert.action, alert.labels) == ("escalate", {"tenant": "acme"})
    assert alert.reason.endswith("tenant acme has spent $1.00 of its $1.00 for the hour")
    assert "loopwarden budget extend tenants acme --usd" in alert.advice


@pytest.mark.parametrize(
    ("settings", "killed"), [({"agent": "cod*"}, {"coder"}), ({}, {"coder", "codex", "writer"})]
)
def test_a_cap_for_each_matching_agent_or_one_for_all(settings, killed):
    bench = Bench({"budgets": {"b": {"max_cost_usd": 1, "per": "day"} | settings}})
    for _ in range(2):
        costs = {"coder": 1, "codex": 0.1, "writer": 5}
        bench.send(*(turn(name, usd, agent=name) for name, usd in costs.items()))
        bench.wait()
    assert bench.killed() == killed


def test_an_extension_counts_once_and_lets_the_sessions_go_on():
    bench = used_up()
    for _ in range(2):
        extend(bench, 0.2)
    bench.send(spend("s"))
    assert actions(bench, "s") == ["stop", "continue", "warn"]
    extend(bench, 1, command="command-2")
    bench.send(spend("s", 1.2))
    assert bench.decisions[-1].reason == "Its shared budget has room again"
    bench.wait()
    bench.send(spend("s"))
    assert bench.decisions[-1].reason.endswith("has spent its $2.20 for the hour")
    assert bench.announced() == [("escalate", "shared_budget")]


def test_the_end_of_the_period_lifts_it_without_the_fleet_app():
    bench = used_up(policy({"defaults": {"silence": {"warn_seconds": 600}}}))
    (holds,) = {each.holds.dump() for each in bench.processors}
    due = shared_budget.lift_due(bench.policy, Holds.load(holds), bench.sessions["s"], bench.now)
    assert due == 1_800_003_600
    for bench.now in (due - 1, due):
        bench.send(Tick(session_id="s", ts=bench.now))
    assert actions(bench, "s") == ["stop", "continue"]
    bench.send(spend("s", 1))
    bench.wait()
    assert spent(bench) == {"acme": 1}
    assert len({d.id for d in bench.decisions if d.scope == "fleet"}) == 2


def test_a_stop_after_a_handoff_lasts_as_long_as_that_agents_hold():
    bench = Bench({"budgets": {"b": {"agent": "coder", "max_cost_usd": 1, "per": "day"}}})
    bench.send(turn("s", 0, agent="triage"), turn("s", 1))
    bench.wait()
    bench.send(turn("s", 0), Tick(session_id="s"))
    assert actions(bench, "s") == ["stop"]


@pytest.mark.parametrize("lift", [Pardon, Resume])
def test_no_session_is_let_off_alone(lift):
    bench = used_up()
    bench.send(UserTurn(session_id="s"), lift(session_id="s"))
    assert "still used up" in bench.decisions[-1].reason
    bench.send(spend("s"))
    assert actions(bench, "s") == ["stop", "continue", "stop"]


def test_an_extension_lifts_no_other_stop():
    bench = used_up(policy({"defaults": {"bounds": {"max_cost_usd": 2}}}))
    bench.send(Stop(session_id="s"), spend("dear", 3))
    extend(bench, 100)
    bench.send(spend("s"), spend("dear"))
    assert "continue" not in actions(bench, "s") + actions(bench, "dear")


def test_a_reused_id_is_in_the_scope_of_its_new_run():
    bench = used_up()
    for labels in ({"tenant": "acme"}, {"tenant": "globex"}, {"tenant": "acme"}, {"env": "test"}):
        bench.send(SessionEnd(session_id="s"), turn("s", 0.25, labels=labels))
    assert actions(bench, "s") == ["stop", "continue", "stop", "continue", "stop", "continue"]
    bench.wait()
    assert spent(bench) == {"acme": 1.5, "globex": 0.25}


def test_a_label_from_session_start_outlasts_other_labels():
    bench = Bench(policy())
    bench.send(SessionStart(session_id="s", labels={"tenant": "acme"}), turn("s", 0.5))
    bench.send(UserTurn(session_id="s", labels={"n": 1}), turn("s", 0.5, labels={"n": 2}))
    bench.wait()
    bench.send(turn("s", 0, labels={"n": 3}))
    assert bench.killed() == {"s"}


def test_values_that_are_not_short_texts():
    bench, long = Bench(policy()), "é" * 255
    values = [42, "42", 42.0, True, 1, f"{long}a", f"{long}b"]
    bench.send(*(spend(f"s{n}", 0.5, value) for n, value in enumerate(values)))
    bench.wait()
    assert sorted(spent(bench).values()) == [0.5, 0.5, 0.5, 0.5, 1.5]
    bench.send(*(spend(f"s{n}", 0, value) for n, value in enumerate(values)))
    assert bench.killed() == {"s0", "s1", "s2"}


def test_spend_counts_once_through_resends_checkpoints_families_and_a_crash():
    bench = Bench(policy(max_cost_usd=100))
    resent, child = spend("top", 1, id="turn-1"), spend("child", 2, parent_session_id="top")
    bench.send(resent, resent, child, Checkpoint(session_id="top", cost_usd=1.5))
    bench.wait(2)
    assert bench.sessions["top"].usage.cost_usd == 3.5
    bench.stats = [PartitionStats.load(n, each.dump()) for n, each in enumerate(bench.stats)]
    bench.sessions.clear()  # they are saved after the statistics, and so are judged again
    for partition, log in enumerate(bench.logs):
        for offset in range(len(log)):
            bench.judge(partition, offset)
    bench.send(spend("top", 0.25))
    bench.wait()
    assert spent(bench) == {"acme": 3.75}


def test_a_stop_does_not_pass_to_a_child_in_another_scope():
    bench = used_up()
    bench.send(spend("child", 0, "globex", parent_session_id="s"))
    bench.wait(2)
    assert bench.killed() == {"s"}


def test_a_fleet_app_that_has_lost_the_totals_is_told_them_again():
    bench = used_up()
    bench.fleet = Fleet(bench.limits, 3, bench.fleet.incidents)
    bench.wait(61)
    assert (spent(bench), len(bench.announced())) == ({"acme": 1}, 1)


def test_a_fleet_app_lifts_the_holds_of_the_one_before_it():
    bench = used_up()
    bench.fleet = Fleet(bench.limits, 3, bench.fleet.incidents)
    bench.switch_to(policy(max_cost_usd=5))
    bench.wait(61)
    bench.send(spend("s"))
    assert actions(bench, "s") == ["stop", "continue"]


def test_a_pause_leaves_only_warnings_and_lifts_nothing():
    bench = used_up()
    everywhere(bench, Hold(session_id="*", kind="pause"))
    bench.send(spend("s"), spend("new"))
    assert (actions(bench, "s"), actions(bench, "new")) == (["stop"], ["warn"])
    everywhere(bench, Hold(session_id="*", kind="pause", active=False))
    bench.send(spend("new"))
    assert actions(bench, "new") == ["warn", "stop"]


def test_the_cap_on_stops_neither_holds_nor_counts_them():
    bench = used_up(max_stops_per_minute=1)
    bench.send(*(spend(f"s{n}") for n in range(20)))
    for _ in range(8):
        bench.send(call("looping"))
        bench.wait(0.5)
    assert len(bench.killed()) == 22
    assert bench.announced() == [("escalate", "shared_budget")]


@pytest.mark.parametrize("trial", [policy(shadow=True), policy({"defaults": {"shadow": True}})])
def test_shadow_mode_and_then_enforcement(trial):
    bench = used_up(trial)
    assert [(d.action, d.shadow) for d in bench.decisions] == [("escalate", True), ("stop", True)]
    bench.decisions.clear()
    bench.switch_to(policy())
    bench.send(spend("s", 0.1))
    bench.wait()
    assert [d.action for d in bench.decisions if not d.shadow] == ["stop", "escalate"]


@pytest.mark.parametrize("changed", [policy(max_cost_usd=5), policy(per="day"), None])
def test_a_new_policy_can_lift_it(changed):
    bench = used_up()
    bench.switch_to(changed)
    bench.wait()
    bench.send(spend("s"))
    assert actions(bench, "s") == ["stop", "continue"]


def test_a_lower_cap_applies_to_what_has_been_spent():
    bench = used_up(policy(max_cost_usd=5))
    bench.switch_to(policy())
    bench.wait()
    bench.send(spend("s"))
    assert bench.killed() == {"s"}


def test_too_many_values_are_refused_visibly(caplog):
    bench = Bench(policy())
    bench.send(*(spend(f"s{n % 9}", 0.01, n, text=None) for n in range(MAX_SCOPES + 5)))
    bench.wait()
    (state,) = bench.fleet.budgets.states(bench.now)
    assert (state.full, state.scope_count) == (True, MAX_SCOPES)
    assert caplog.text.count("A budget is full") == 1


def test_spend_that_goes_unseen_is_shown_once_for_each_agent_or_model():
    bench = Bench(policy({"agents": {"mute": {"bounds": {"max_cost_usd": 1, "max_tokens": 9}}}}))
    for name in "abcdef":
        bench.send(*(step(name, n, agent="mute", labels={"tenant": "acme"}) for n in range(4)))
        bench.send(turn(f"{name}2", 0.1, agent="stray"), spend(f"{name}3", None, model="own"))
        bench.send(*(spend(f"{name}4", 0.0, model="free") for _ in range(4)))
    bench.wait()
    assert sorted((gap.kind, gap.source, gap.limit) for gap in bench.fleet.notes.gaps()) == [
        ("no_label", "stray", "tenants"),
        ("no_price", "own", None),
        ("unfed_bound", "mute", "max_cost_usd"),
        ("unfed_bound", "mute", "max_tokens"),
        ("unfed_budget", "mute", "tenants"),
    ]
    bench.now += 24 * 3600
    bench.wait()
    assert bench.fleet.notes.gaps() == []


def test_only_a_budget_changes_a_policys_hash():
    hashes = [Policy(each).hash for each in ({}, {"budgets": {}}, policy(), policy(per="day"))]
    assert hashes[0] == hashes[1] and len(set(hashes)) == 3
    assert Policy(policy(max_cost_usd=1.0, warn_at=0.8)).hash == hashes[2]


@pytest.mark.parametrize(
    ("document", "complaint"),
    [
        (policy(per="week"), "budgets.tenants.per: .*'hour' or 'day'"),
        (policy(max_cost_usd=0), "budgets.tenants.max_cost_usd: "),
        (policy(lable="team"), "did you mean `label`"),
        ({"budgets": {"b": {"per": "day"}}}, "budgets.b: .*max_cost_usd"),
        ({"budgets": TENANTS}, r"as in \[budgets.NAME\]"),
        ({"budgets": {"team-*": TENANTS}}, "set `agent`"),
        ({"budgets": {f"b{n}": TENANTS for n in range(9)}}, "the limit is 8"),
        ({"agents": {"coder": policy()}}, "agents.coder.budgets: .*top of the file"),
    ],
)
def test_a_mistake_is_named(document, complaint):
    with pytest.raises(InvalidPolicy, match=complaint):
        Policy(document)

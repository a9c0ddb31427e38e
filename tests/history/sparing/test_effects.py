"""What a change does to the other runs."""

from loopwarden.history.sparing import StoppedRun
from loopwarden.history.sparing.effects import RUNS_LISTED, Effects, sessions_reached
from loopwarden.history.sparing.search import find_changes
from loopwarden.schemas import Policy, event_from
from tests.support.runs import START, call, fresh, repeat

WRONG = [*repeat(6), {"type": "session_end", "outcome": "success"}]


def run(session_id, steps, after=0, agent="coder"):
    """Events a second apart in the log, from `after` seconds on."""
    return [
        (event_from({"session_id": session_id, "agent": agent} | step), START + after + number)
        for number, step in enumerate(steps)
    ]


def review(session_id, verdict, stop_after, after=1000):
    fields = {"decision_id": f"{stop_after}", "verdict": verdict, "stopped_at": START + stop_after}
    return run(session_id, [{"type": "review", **fields}], after, agent=None)


def altered(others, document=None, wrong=None):
    """By sparing the run `wrong`: the other runs that change, and how many runs were judged."""
    policy, wrong = Policy(document), wrong or run("wrong", WRONG)
    stop = StoppedRun("id", "wrong", "any", False, 0, START, START + 4, wrong[-1][1])
    [change], _ = find_changes(policy, stop, wrong)
    log = sorted([*wrong, *others], key=lambda entry: entry[1])
    reached = sessions_reached([change], (event for event, _ in log))
    effects = Effects([policy, change.policy()], reached)
    for event, at in log:
        effects.judge(event, at)
    effects.end(log[-1][1] + 3600)
    return effects.others(1, stop), effects.runs


def kinds(others):
    return {row["session_id"]: row["kind"] for row in others["runs"]}


def test_other_runs_come_with_what_is_let_through_their_outcomes_and_their_reviews():
    failure = {"type": "session_end", "outcome": "failure"}
    others, judged = altered(
        [
            *run("endless", [*repeat(30, cost_usd=0.5), failure]),
            *run("brief", [*repeat(5, cost_usd=1), *fresh(3, cost_usd=1)]),
            *run("other tool", repeat(9, tool="grep")),
            *run("other agent", repeat(9), agent="writer"),
            *review("endless", "wrong", 4),
            *review("endless", "right", 4, after=1001),
        ]
    )
    endless = {"session_id": "endless", "kind": "stopped later", "calls": 2, "cost_usd": 1.0}
    brief = {"session_id": "brief", "kind": "no longer stopped", "calls": 3, "cost_usd": 3.0}
    assert others == {
        "count": 2,
        "marked_right": 1,
        "calls": 5,
        "cost_usd": 4.0,
        "runs": [
            endless | {"agent": "coder", "outcome": "failure", "verdict": "right"},
            brief | {"agent": "coder", "outcome": None, "verdict": None},
        ],
    }
    assert judged == 4


def test_the_runs_of_one_session_are_told_apart():
    killed = [*repeat(5), {"type": "session_end", "outcome": "stopped"}]
    later = [*run("wrong", killed, after=100), *run("wrong", killed, after=200)]
    others, judged = altered([*later, *review("wrong", "wrong", 4), *review("wrong", "right", 204)])
    assert ([row["verdict"] for row in others["runs"]], judged) == (["right", None], 3)


def test_a_session_is_judged_from_its_start_if_the_agent_joins_it_later():
    steps = [call(output="a", agent="lead"), *fresh(12)]
    wrong = run("wrong", [*fresh(7), WRONG[-1]])
    document = {"defaults": {"circuit_breaker": {"max_calls": 5}}}
    others, judged = altered([*run("led", steps), *run("own", steps[1:])], document, wrong)
    assert (kinds(others), judged) == ({"own": "stopped later"}, 3)


def test_a_change_for_a_tool_shows_whom_it_makes_stricter():
    document = {"agents": {"patient": {"ladder": {"stop": 20, "escalate": 23}}}}
    log = [*run("long", repeat(30), agent="patient"), *run("short", repeat(9), agent="patient")]
    others, _ = altered(log, document, run("wrong", WRONG, agent=None))
    assert kinds(others) == {"long": "stopped earlier", "short": "newly stopped"}
    assert others["calls"] < 0


def test_a_run_that_stays_silent_is_still_stopped_under_a_longer_limit():
    wrong = [*run("wrong", fresh(1)), *run("wrong", WRONG[-2:], after=30)]
    document = {"defaults": {"silence": {"escalate_seconds": 4}}}
    back = [*run("back", fresh(1)), *run("back", WRONG[-2:], after=20)]
    others, _ = altered([*run("hung", fresh(1)), *back], document, wrong)
    assert kinds(others) == {"hung": "stopped later", "back": "no longer stopped"}


def test_a_run_that_a_pause_spared_is_no_change():
    pause = run("*", [{"type": "hold", "kind": "pause"}], after=50, agent=None)
    others, _ = altered([*run("before", repeat(5)), *pause, *run("during", repeat(5), after=60)])
    assert kinds(others) == {"before": "no longer stopped"}


def test_the_list_is_cut_but_not_the_totals():
    others, _ = altered([entry for n in range(30) for entry in run(f"run-{n}", repeat(6))])
    assert (others["count"], others["calls"], len(others["runs"])) == (30, 30, RUNS_LISTED)

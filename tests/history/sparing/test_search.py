"""Each change loads as TOML, spares the run, and is no larger than it must be."""

import itertools
import tomllib

import pytest

from loopwarden.detectors import Warden
from loopwarden.history.readers import Reading
from loopwarden.history.sparing import StoppedRun
from loopwarden.history.sparing.search import find_changes
from loopwarden.schemas import Policy, event_from
from loopwarden.schemas.policy import merge
from tests.support.data import DATA, needs
from tests.support.runs import START, call, fresh, repeat, turn

SUCCESS = {"type": "session_end", "outcome": "success"}
KILLED = {"type": "session_end", "outcome": "stopped"}
CYCLE = [call("open", "a"), call("edit", "b", "no change"), call("test", "c", "1 failed")]


def logged(steps, agent="coder"):
    """Events with the log's times: a second apart, or as a step's `wait` says."""
    times = itertools.accumulate(step.get("wait", 1) for step in steps)
    return [
        (event_from({"session_id": "run", "agent": agent} | step), START + seconds)
        for step, seconds in zip(steps, times, strict=True)
    ]


def stops_in(log, document):
    warden, found = Warden(Policy(document)), []
    for event, at in log:
        for d in warden.judge(event, at):
            if d.is_kill:
                about = d.id, d.session_id, d.strategy, d.shadow
                found.append(StoppedRun(*about, 0, log[0][1], at, log[-1][1]))
    return found


def spared(log, then=None, now=None):
    """The changes to the policy `now` for the first stop under the policy `then`, and the notes."""
    stop = stops_in(log, then)[0]
    changes, notes = find_changes(Policy(then if now is None else now), stop, log)
    return changes, " ".join(notes)


def table_of(change):
    return tomllib.loads(change.toml())


def one_step_less(table):
    return {
        key: one_step_less(value)
        if isinstance(value, dict)
        else (not value if isinstance(value, bool) else value - (1 if type(value) is int else 0.01))
        for key, value in table.items()
    }


def assert_just_enough(log, document, change):
    assert stops_in(log, merge(document, table_of(change))) == []
    assert stops_in(log, merge(document, one_step_less(table_of(change)))) != []


def ladder(stop):
    return {"ladder": {"stop": stop, "escalate": stop + 3}}


def family(**totals):
    return [*fresh(1), {"type": "family", **totals}]


CASES = {
    "exact_repeat": ({}, repeat(9), {"tools": {"bash": ladder(16)}}),
    "cycle_detection": (
        {},
        CYCLE * 4,
        {"tools": dict.fromkeys(("open", "edit", "test"), ladder(14))},
    ),
    "empty_replies": ({}, [turn("")] * 9, ladder(10)),
    "circuit_breaker": (
        {"circuit_breaker": {"max_calls": 10}},
        fresh(25),
        {"circuit_breaker": {"max_calls": 26}},
    ),
    "bound_iterations": (
        {"bounds": {"max_iterations": 5}},
        fresh(8),
        {"bounds": {"max_iterations": 9}},
    ),
    "bound_cost": (
        {"bounds": {"max_cost_usd": 1}},
        fresh(7, cost_usd=0.333),
        {"bounds": {"max_cost_usd": 2.34}},
    ),
    "bound_tokens": (
        {"bounds": {"max_tokens": 1000}},
        fresh(4, tokens=700),
        {"bounds": {"max_tokens": 2801}},
    ),
    "bound_required": ({"bounds": {"required": True}}, fresh(2), {"bounds": {"required": False}}),
    "runaway_spawning, wide": ({}, family(descendants=640), {"spawning": {"max_descendants": 640}}),
    "runaway_spawning, deep": ({}, family(depth=11), {"spawning": {"max_depth": 11}}),
}


@pytest.mark.parametrize("shadow", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_the_change_is_for_the_agent_alone_and_just_enough(case, shadow):
    defaults, steps, expected = CASES[case]
    document, log = {"defaults": defaults | {"shadow": shadow}}, logged([*steps, SUCCESS])
    assert stops_in(log, document)[0].strategy == case.partition(",")[0]
    [change], note = spared(log, document)
    assert (table_of(change), note) == ({"agents": {"coder": expected}}, "")
    assert_just_enough(log, document, change)


@pytest.mark.parametrize(
    ("table", "setting", "needed"),
    [("silence", "escalate_seconds", 501), ("bounds", "max_seconds", 502)],
)
def test_a_time_limit_covers_the_whole_wait_and_not_only_the_logged_tick(table, setting, needed):
    document, tick = {"defaults": {table: {setting: 60}}}, {"type": "tick"}
    [change], _ = spared(logged([call(), tick | {"wait": 60.5}, call(wait=440), SUCCESS]), document)
    assert table_of(change) == {"agents": {"coder": {table: {setting: needed}}}}
    at_once = {"wait": 0}
    ticked = [call(), tick | {"wait": 500.5}, call() | at_once, tick, SUCCESS | at_once]
    assert_just_enough(logged(ticked), document, change)


@pytest.mark.parametrize(
    ("defaults", "steps", "wider"),
    [
        ({}, repeat(5), {"tools": {"bash": {"exempt": True}}}),
        ({}, [turn("")] * 8, {"empty_replies": {"enabled": False}}),
        ({"bounds": {"max_iterations": 5}}, fresh(5), {"bounds": {"max_iterations": 12}}),
    ],
)
def test_a_run_that_was_killed_also_gets_a_wider_change(defaults, steps, wider):
    document, log = {"defaults": defaults}, logged([*steps, KILLED])
    [first, second], note = spared(log, document)
    assert_just_enough(log, document, first)
    assert table_of(second) == {"agents": {"coder": wider}}
    assert stops_in(log, merge(document, table_of(second))) == []
    assert "so far" in note


def test_the_summaries_say_what_changes_and_for_whom():
    changes, _ = spared(logged(repeat(5)))
    assert [change.summary() for change in changes] == [
        "Raise ladder.stop from 7 to 8 for tool “bash” of agent “coder”.",
        "Exempt tool “bash” of agent “coder” from the loop rules.",
    ]


def test_a_cycle_is_loosened_for_all_its_tools_though_the_run_ended_on_one():
    log = logged(CYCLE * 4)
    log = [entry for entry in log if entry[1] <= stops_in(log, {})[0].stopped_at]
    for change in spared(log)[0]:
        assert table_of(change)["agents"]["coder"]["tools"].keys() == {"open", "edit", "test"}


def test_each_agent_of_a_loop_gets_its_own_table():
    steps = [call("ask", "why", "no", agent="one"), call("tell", "so", "no", agent="two")] * 6
    log = logged([*steps, SUCCESS])
    [change], _ = spared(log)
    agents = table_of(change)["agents"]
    assert {name: [*each["tools"]] for name, each in agents.items()} == {
        "one": ["ask"],
        "two": ["tell"],
    }
    assert_just_enough(log, {}, change)


def test_with_no_agent_the_change_is_for_the_tool_or_the_defaults():
    [loop], _ = spared(logged([*repeat(5), SUCCESS], agent=None))
    [limit], _ = spared(logged([*family(depth=9), SUCCESS], agent=None))
    assert table_of(loop) == {"tools": {"bash": ladder(8)}}
    assert table_of(limit) == {"defaults": {"spawning": {"max_depth": 9}}}


@pytest.mark.parametrize(
    "name", ["*", "a?c", "[abc]", "a.b", 'say "hi"\n[x]', "tools", "é\x7f\\", "a" * 256]
)
def test_any_name_gives_valid_toml_that_matches_only_that_name(name):
    log = logged([*repeat(5, tool=name), SUCCESS], agent=name)
    [change], _ = spared(log)
    assert_just_enough(log, {}, change)
    rules = Policy(table_of(change)).rules
    for other in ("abc", "a", name[:48] + "x"):
        assert rules(other, name).ladder.stop == rules(name, other).ladder.stop == 7


def test_the_toml_can_be_appended_unless_it_says_to_merge():
    log, text = logged([*repeat(9), SUCCESS]), "[agents.other]\nladder = { stop = 9 }\n"
    [change], _ = spared(log, tomllib.loads(text))
    assert "merge" not in change.toml()
    assert stops_in(log, tomllib.loads(text + change.toml())) == []
    inline = "[agents.coder]\ntools = { poll = { exempt = true } }"
    [change], _ = spared(log, tomllib.loads(inline))
    assert change.toml().startswith("# Your policy already has settings here: merge")


def test_a_later_stop_by_another_rule_is_lifted_too():
    document = {"defaults": {"shadow": True, "circuit_breaker": {"max_calls": 10}}}
    log = logged([*repeat(5), *fresh(7), SUCCESS])
    [change], _ = spared(log, document)
    expected = {"tools": {"bash": ladder(8)}, "circuit_breaker": {"max_calls": 13}}
    assert table_of(change) == {"agents": {"coder": expected}}


def test_a_later_stop_that_no_policy_decides_is_named():
    start = {"type": "session_start", "bounds": {"max_iterations": 9}}
    log = logged([start, *repeat(5), *fresh(7), SUCCESS])
    [change], note = spared(log, {"defaults": {"shadow": True}})
    assert table_of(change) == {"agents": {"coder": {"tools": {"bash": ladder(8)}}}}
    assert "still have been stopped at its iteration bound" in note


def test_a_shadow_stop_is_not_taken_for_spared_because_its_rule_is_now_enforced():
    log = logged([*repeat(9), SUCCESS])
    [change], _ = spared(log, then={"defaults": {"shadow": True}}, now={})
    assert_just_enough(log, {}, change)


def test_a_pardon_after_the_stop_does_not_hide_what_the_run_needed():
    [change], _ = spared(logged([*repeat(5), {"type": "pardon"}, *repeat(4), SUCCESS]))
    assert table_of(change) == {"agents": {"coder": {"tools": {"bash": ladder(16)}}}}


def test_an_earlier_stop_that_was_lifted_is_left_alone():
    log = logged([*repeat(5), {"type": "user_turn"}, *repeat(5, tool="poll"), SUCCESS])
    [change], _ = find_changes(Policy(), stops_in(log, {})[-1], log)
    assert table_of(change) == {"agents": {"coder": {"tools": {"poll": ladder(8)}}}}


def test_a_ladder_that_would_make_the_policy_invalid_is_not_offered():
    document = {"tools": {"bash": {"ladder": {"escalate": 7}}}}
    [change], _ = spared(logged([*[turn("")] * 9, SUCCESS]), document)
    assert table_of(change) == {"agents": {"coder": {"empty_replies": {"enabled": False}}}}


@pytest.mark.parametrize(
    ("steps", "now", "words"),
    [
        ([call(), {"type": "stop"}], {}, "Pardon the session"),
        ([call(), {"type": "stop", "by": "parent"}], {}, "Review the parent's stop"),
        ([{"type": "session_start", "bounds": {"max_iterations": 2}}, *fresh(3)], {}, "itself"),
        (repeat(5), {"preset": "cautious"}, "already spares"),
    ],
)
def test_where_no_change_can_help_a_note_says_why(steps, now, words):
    changes, note = spared(logged(steps), now=now)
    assert changes == [] and words in note


def test_a_shared_budget_is_not_for_a_change_by_agent():
    stop = StoppedRun("id", "run", "shared_budget", False, 0, 0, 0, 0)
    changes, [note] = find_changes(Policy(), stop, [])
    assert changes == [] and "loopwarden budget extend" in note


@pytest.mark.parametrize("lost", [3, 12])
def test_a_run_whose_first_events_are_gone_is_not_replayed(lost):
    log = logged(repeat(12))
    changes, [note] = find_changes(Policy(), stops_in(log, {})[0], log[lost:])
    assert changes == [] and "left the topic" in note


@needs("corpus")
def test_every_stop_of_a_recorded_run_is_spared_by_just_enough():
    events = Reading(sorted(map(str, (DATA / "corpus").glob("*.events.jsonl.gz"))))
    tried = 0
    for _, run in itertools.groupby(events, lambda event: event.session_id):
        log = [(event, START + number) for number, event in enumerate(run)]
        if stops_in(log, {}):
            (narrowest, *wider), _ = spared(log)
            assert_just_enough(log, {}, narrowest)
            assert not any(stops_in(log, table_of(change)) for change in wider)
            tried += 1
    assert tried > 100

import pickle
import random

import pytest

from loopwarden.client import Action, ActionConfig, Decision, LoopGuard, LoopGuardCallback
from loopwarden.schemas import InvalidPolicy

CONTINUE, WARN, STOP, ESCALATE = Action
TOPICS = "volcanoes tariffs sourdough jazz orbits malaria chess glaciers bees sonnets".split()  # noqa: SIM905


def answers(calls, guard=None):
    guard = guard or LoopGuard()
    return [guard.check(*call) for call in calls]


def actions(calls, guard=None):
    return [decision.action for decision in answers(calls, guard)]


def test_defaults():
    guard = LoopGuard()
    config = guard.action_config
    assert (guard.window_size, guard.similarity_threshold) == (10, 0.85)
    assert (config.warn_threshold, config.stop_threshold, config.escalate_threshold) == (2, 4, 6)


def test_a_loop_that_breaks_on_stop_ends_early():
    guard = LoopGuard()
    for made in range(1, 100):  # noqa: B007
        decision = guard.check(tool="fetch", args={"page": "home"})
        if decision.action == Action.STOP:
            break
    assert made == 7
    assert "fetch" in decision.reason


def test_a_decision_has_every_field():
    guard = LoopGuard(window_size=10, similarity_threshold=0.85)
    decision = guard.check(tool="lookup", args={"word": "owl"}, output="a bird")
    assert decision == Decision(CONTINUE, "", "", 0.0, 1)
    assert not decision.is_loop and not decision.should_warn


def test_flags_follow_the_action():
    for decision in answers([("fetch", "home")] * 12):
        assert decision.is_loop == (decision.action in (STOP, ESCALATE))
        assert decision.should_warn == (decision.action == WARN)
        assert 0 <= decision.confidence <= 1


@pytest.mark.parametrize(
    ("strategy", "calls"),
    [
        ("exact_repeat", [("fetch", {"page": "home"})] * 10),
        ("exact_repeat", [("fetch", "home")] * 10),
        ("exact_repeat", [("refresh",)] * 10),
        (
            "fuzzy_repeat",
            [("ask", f"how do I sort a long list of names in python {'?' * n}") for n in range(10)],
        ),
        ("cycle_detection", [("open", "a"), ("scan", "b"), ("close", "c")] * 4),
        ("output_stagnation", [("ask", {"about": topic}, "No results") for topic in TOPICS]),
    ],
)
def test_each_strategy_stops_its_kind_of_loop(strategy, calls):
    last = answers(calls)[-1]
    assert (last.is_loop, last.strategy) == (True, strategy)


def test_a_cycle_is_named_with_its_count():
    last = answers([("open", "a"), ("scan", "b"), ("close", "c")] * 3)[-1]
    assert last.reason == "Cycle detected: [open → scan → close] repeated 3 times"


def test_varied_work_is_left_alone():
    calls = [("ask", {"about": topic}, f"{topic[::-1]} " * 5) for topic in TOPICS]
    assert set(actions(calls)) == {CONTINUE}


def test_new_output_does_not_excuse_a_repeat():
    assert STOP in actions([("poll", "job", f"{n}% done") for n in range(10)])


def test_actions_escalate_at_the_configured_hits():
    config = ActionConfig(warn_threshold=1, stop_threshold=2, escalate_threshold=4)
    found = actions([("fetch", "home")] * 7, LoopGuard(action_config=config))
    assert found == [CONTINUE] * 3 + [WARN, STOP, STOP, ESCALATE]


def test_hits_must_be_consecutive():
    assert actions([("fetch", "home")] * 8 + [("write", "summary")])[-2:] == [STOP, CONTINUE]


def test_the_order_of_keys_does_not_matter():
    assert STOP in actions([("f", {"a": 1, "b": 2}), ("f", {"b": 2, "a": 1})] * 4)


def test_a_higher_similarity_threshold_lets_variations_pass():
    calls = [("ask", f"how do I sort a long list of names in python {'?' * n}") for n in range(10)]
    assert set(actions(calls, LoopGuard(similarity_threshold=1.0))) == {CONTINUE}


def test_reset_makes_the_guard_as_new():
    guard, calls = LoopGuard(), [("fetch", "home")] * 9
    first = answers(calls, guard)
    guard.reset()
    assert answers(calls, guard) == first


def test_any_python_value_can_be_an_argument():
    itself = []
    itself.append(itself)
    for value in ({1, 2}, b"\xff", "\ud800", {(1, 2): 3}, 2**80, itself, random.Random(0)):
        assert STOP in actions([("f", {"x": value})] * 7)


@pytest.mark.parametrize("settings", [{"window_size": 0}, {"similarity_threshold": 85}])
def test_a_bad_setting_is_named(settings):
    with pytest.raises(InvalidPolicy, match=next(iter(settings))):
        LoopGuard(**settings)


def test_the_callback_tells_the_listener_for_each_action():
    heard = []
    callback = LoopGuardCallback(
        on_warn=lambda decision: heard.append("warn"),
        on_stop=lambda decision: heard.append("stop"),
        on_escalate=lambda decision: heard.append("escalate"),
    )
    last = [callback.before_tool_call("fetch", {"page": "home"}) for _ in range(9)][-1]
    assert heard == ["warn", "warn", "stop", "stop", "escalate"]
    assert last.action == ESCALATE


def test_a_listener_may_raise_to_end_the_run():
    def give_up(decision):
        raise RuntimeError(decision.reason)

    callback = LoopGuardCallback(on_stop=give_up, window_size=5)
    with pytest.raises(RuntimeError, match="fetch"):
        for _ in range(9):
            callback.before_tool_call("fetch", "home")


@pytest.mark.parametrize("window_size", [3, 5, 10, 20])
@pytest.mark.parametrize(
    "calls",
    [
        [("fetch", {"page": "home"})] * 14,
        [("fetch", "home", "same")] * 14,
        [("open", "a"), ("scan", "b")] * 7,
        [("open", "a"), ("scan", "b"), ("close", "c")] * 5,
        [("ask", topic, "No results") for topic in TOPICS],
        [("ask", topic) for topic in TOPICS],
    ],
)
def test_it_acts_on_the_same_calls_as_the_library_it_replaces(calls, window_size):
    original = pytest.importorskip("loop_guard").LoopGuard(window_size=window_size)
    expected = [action.name for action in actions(calls, original)]
    assert [action.name for action in actions(calls, LoopGuard(window_size))] == expected


def test_a_copy_keeps_its_settings():
    guard = pickle.loads(pickle.dumps(LoopGuard(window_size=100)))
    assert [guard.check("ls").action for _ in range(80)][-1] is Action.ESCALATE

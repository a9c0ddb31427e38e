"""Each detector alone: where it fires, and the checks that all of them share."""

import itertools

import pytest

from loopwarden.detectors import Session, Warden, judge
from loopwarden.detectors.rules import LOOP_STRATEGIES
from loopwarden.schemas import Policy
from tests.detectors.scenarios import HEALTHY, steps
from tests.detectors.scenarios.items import page
from tests.support.runs import actions, call, fresh, judged, repeat, session, stopped_at, turn


def rounds(*calls):
    return list(itertools.islice(itertools.cycle(calls), 30))


QUERY = "how do I rotate the signing key for webhooks"
# For each detector: a run that it catches, and the calls at which it warns and stops.
LOOPS = {
    "exact_repeat": (repeat(30), 2, 4),
    "fuzzy_repeat": ([call("ask", QUERY + "?" * n, "See the manual") for n in range(30)], 3, 5),
    "ping_pong": (rounds(call("open", "a", "A"), call("open", "b", "B")), 4, 6),
    "cycle_detection": (rounds(*(call(t, "x", t) for t in ("plan", "try", "undo"))), 6, 8),
    "output_stagnation": ([call("try", n, "denied", status="error") for n in range(30)], 3, 5),
    "state_cycle": ([call("go", n, f"room {n}", state=n % 3) for n in range(30)], 5, 9),
    "empty_replies": ([turn("")] * 30, 3, 7),
    "repeated_refusal": ([turn("400 prompt is too long", status="error")] * 30, 3, 7),
    "restated_plan": ([turn("I will run the tests now.")] * 30, 4, 8),
    "courtesy_exchange": (rounds(turn("Thanks!", agent="a"), turn("Bye!", agent="b")), 6, 9),
    "degenerate_reply": ([turn("and so on " * 99)] * 30, 0, 2),
}
each_detector = pytest.mark.parametrize("name", sorted(LOOP_STRATEGIES))


def only(name, **settings):
    switches = {other: {"enabled": other == name} for other in LOOP_STRATEGIES}
    return Policy({"defaults": switches | {name: settings}})


@each_detector
def test_it_fires_at_the_exact_call(name):
    run, warn, stop = LOOPS[name]
    decisions = judged(run, policy=only(name))
    assert actions(decisions) == [(warn, "warn"), (stop, "stop"), (stop + 3, "escalate")]
    assert {decision.strategy for decision in decisions} == {name}
    assert decisions[1].evidence.seqs[-1] == stop
    assert run[stop].get("tool", "") in decisions[0].advice


@each_detector
def test_it_can_be_switched_off(name):
    assert judged(LOOPS[name][0], policy=only(name, enabled=False)) == []


@each_detector
def test_it_can_run_in_shadow(name):
    decisions = judged(LOOPS[name][0], policy=only(name, shadow=True))
    assert [decision.shadow for decision in decisions] == [True] * 3


@each_detector
def test_it_survives_a_save_and_restore_at_every_call(name):
    policy, saved, decisions = only(name), Session().dump(), []
    for event in session(LOOPS[name][0]):
        state = Session.load(saved)
        decisions += judge(policy, state, event)
        saved = state.dump()
    assert decisions == judged(LOOPS[name][0], policy=policy)


@each_detector
def test_it_ignores_duplicates(name):
    warden, events = Warden(only(name)), session(LOOPS[name][0])
    twice = [decision for event in events for _ in "ab" for decision in warden.judge(event)]
    assert twice == judged(LOOPS[name][0], policy=only(name))


@each_detector
def test_it_spares_the_healthy_runs(name):
    policy = only(name)
    assert [n for n, run in HEALTHY.items() if stopped_at(judged(steps(run), 5, policy))] == []


@each_detector
@pytest.mark.parametrize("unknown", [None, "[REDACTED]", {"command": "__REDACTED__"}])
def test_what_is_unknown_matches_nothing(name, unknown):
    assert judged(repeat(30, args=unknown, output=unknown), policy=only(name)) == []


@pytest.mark.parametrize("name", ["exact_repeat", "ping_pong", "cycle_detection", "state_cycle"])
def test_the_highest_confidence_wins(name):
    assert judged(LOOPS[name][0])[1].strategy == name


def test_cycles_report_their_length():
    for name in ("cycle_detection", "state_cycle"):
        assert judged(LOOPS[name][0])[1].evidence.cycle_length == 3


def test_calls_alone_are_judged_where_no_output_is_sent():
    assert stopped_at(judged(repeat(10, output=None))) == 4
    assert judged([call(args=n, output=None) for n in range(50)]) == []


def test_the_circuit_breaker_counts_since_a_person_spoke():
    run = [*fresh(8), {"type": "user_turn"}, *fresh(12, start=8)]
    decisions = judged(run, circuit_breaker={"max_calls": 10})
    assert actions(decisions) == [(17, "warn"), (18, "stop")]
    assert decisions[1].strategy == "circuit_breaker"


def test_a_long_healthy_run_stays_under_the_circuit_breaker():
    assert judged(fresh(1500)) == []


def test_a_second_sweep_through_a_long_file_is_stopped_wherever_its_pages_start():
    def sweep(first, size):
        starts = range(first, 4000, size)
        return [call("read_file", {"path": "a.py", "offset": n}, page(n, size)) for n in starts]

    for again in (sweep(1, 40), sweep(21, 40), sweep(8, 50)):
        assert 120 <= stopped_at(judged(sweep(1, 40) + again, gap=5)) <= 125


@pytest.mark.parametrize(("gap", "stop"), [(0.1, 7), (1, 91), (5, 19), (20, 7), (None, 7)])
def test_a_wait_is_judged_by_time_unless_it_is_a_busy_loop(gap, stop):
    assert stopped_at(judged(repeat(200, tool="get_job", output="pending"), gap)) == stop


@pytest.mark.parametrize("pause", [[{"type": "user_turn"}], []])
def test_going_back_in_a_file_after_the_evidence_starts_afresh(pause):
    def read(start, wait=5):
        return call("read_file", {"path": "a.py", "offset": start}, page(start), wait=wait)

    assert judged([read(1), read(41), read(81), *pause, read(21, 5 if pause else 600)], gap=5) == []

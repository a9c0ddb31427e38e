"""What the processor says about each event, and the tables that it goes by."""

import re

import pytest

from loopwarden.detectors import Holds, Session, judge
from loopwarden.detectors.processor import SessionProcessor
from loopwarden.detectors.progress.rules import EXCUSES, RULES
from loopwarden.detectors.progress.turns import TURN_RULES
from loopwarden.detectors.rules import LABELS
from loopwarden.detectors.transitions import TRANSITIONS
from loopwarden.schemas import InvalidEvent, Policy, event_from
from loopwarden.schemas.events import EVENT_TYPES, Hold, Probe, Review
from tests.detectors.scenarios import HEALTHY, STUCK, steps
from tests.support.data import ROOT
from tests.support.random_logs import POLICIES, random_log
from tests.support.runs import call, repeat, session, turn


def results(*steps, policy=None):
    processor = SessionProcessor(Policy(policy))
    return [processor.process(event_from({"session_id": "s"} | step)) for step in steps]


def test_every_type_of_event_of_a_session_has_a_row():
    assert {*EVENT_TYPES.values()} - TRANSITIONS.keys() == {Hold, Probe, Review}


def test_it_says_which_events_were_accepted():
    once, hold = call(id="once"), {"type": "hold", "kind": "pause"}
    found = results(once, once, {"type": "tick"}, hold, {"type": "session_end"}, call())
    assert [result.seq for result in found] == [0, None, None, None, 1, 0]
    assert [result.accepted for result in found] == [True, False, False, False, True, True]
    assert [result.call is not None for result in found] == [True, *[False] * 4, True]


def test_a_checkpoint_adds_only_what_its_calls_did_not_report():
    checkpoint = {"type": "checkpoint", "cost_usd": 1.5, "tokens": 5}
    found = results(call(cost_usd=1.0, tokens=9), checkpoint, checkpoint)
    assert [(result.cost_usd, result.tokens) for result in found] == [(1, 9), (0.5, 0), (1.5, 5)]


def test_a_call_of_an_exempt_tool_is_classified_but_not_assessed():
    (result,) = results(call(output="Error: no"), policy={"defaults": {"exempt": True}})
    assert (result.call.failed, result.progress) == (True, None)


def test_a_contract_that_cannot_be_used_leaves_the_session_as_it_was():
    processor = SessionProcessor()
    state = processor.process(session(repeat(1))[0]).session
    before, start = state.dump(), {"type": "session_start", "contract": {"schema": {"type": 1}}}
    with pytest.raises(InvalidEvent):
        processor.process(event_from({"session_id": "run"} | start))
    assert state.dump() == before


def test_judge_applies_a_hold_and_leaves_the_session_alone():
    state, holds = Session(), Holds()
    assert judge(Policy(), state, Hold(session_id="*", kind="pause"), 1.0, holds) == ()
    assert (holds.active("pause", 2.0), state) == (True, Session())


def test_every_progress_rule_applies_to_some_run():
    scenarios = [session(steps(run), 5) for run in (HEALTHY | STUCK).values()]
    scenarios.append(session([*[turn("")] * 5, {"type": "pardon"}, *[turn("")] * 2]))
    random_logs = [[event for event, _ in random_log(seed)] for seed in range(30)]
    applied = {
        result.progress
        for events in scenarios + random_logs
        for result in map(SessionProcessor().process, events)
    }
    assert applied - {None} == {*RULES, *EXCUSES, *TURN_RULES}


def test_the_manual_lists_the_progress_rules_in_order():
    page = (ROOT / "docs/detectors.md").read_text()
    listed = re.findall(r"^\| `(\w+)` \| (progress|nothing|excused) \|", page, re.MULTILINE)
    assert listed == [(rule.name, rule.gain) for rule in (*RULES, *EXCUSES, *TURN_RULES)]


def test_every_strategy_has_a_label():
    strategies = {
        decision.strategy
        for policy in POLICIES.values()
        for seed in range(30)
        for processor in [SessionProcessor(policy)]
        for event, at in random_log(seed)
        for decision in processor.process(event, at).decisions
    }
    assert len(strategies) > 10 and strategies <= LABELS.keys()


def test_a_run_keeps_a_label_that_later_events_leave_out():
    processor = SessionProcessor()
    for event in session([call(labels={"tenant": "acme", "step": 1}), call(labels={"step": 2})]):
        labels = processor.process(event).session.labels
    assert labels == {"tenant": "acme", "step": 2}

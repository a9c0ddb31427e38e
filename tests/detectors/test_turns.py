"""Model turns on the ladder, beside calls, and through a client's scrubbing."""

import pytest

from loopwarden.client.scrub import Scrubber
from loopwarden.detectors import Holds, Session, Warden, judge
from loopwarden.schemas import ModelTurn, Policy
from loopwarden.schemas.events import Hold
from tests.detectors.scenarios import HEALTHY, STUCK, steps
from tests.support.runs import actions, call, fresh, judged, repeat, session, stopped_at, turn

EMPTY = [turn("")] * 12


def scrubbed(run, scrubber):
    warden = Warden()
    return [d for event in session(run, 5) for d in warden.judge(scrubber.event(event))]


def test_a_decision_cites_the_turns_and_no_tool():
    stop = judged(EMPTY)[1]
    assert (stop.evidence.seqs, stop.evidence.tool) == ((1, 2, 3, 4, 5, 6, 7), None)


def test_a_call_ends_a_warning_about_turns():
    assert actions(judged([*EMPTY[:6], *fresh(1)])) == [(3, "warn"), (6, "continue")]


def test_new_words_before_each_call_do_not_hide_its_loop():
    said = iter(steps(HEALTHY["a_long_piece_in_parts"]))
    run = [step for _ in range(5) for step in (next(said), next(said), call())]
    assert stopped_at(judged(run)) == len(run) - 1


def test_a_person_lifts_the_stop():
    decisions = judged([*EMPTY[:8], {"type": "user_turn"}, *EMPTY[:3]])
    assert actions(decisions) == [(3, "warn"), (7, "stop"), (8, "continue")]


def test_a_pardon_allows_that_kind_of_turn_and_no_other():
    pardoned = [*EMPTY[:8], {"type": "pardon"}, *EMPTY]
    assert judged(pardoned)[-1].action == "continue"
    assert judged([*pardoned, *[turn("On it.")] * 8])[-1].strategy == "restated_plan"


def test_the_last_word_of_a_stopped_agent_is_no_escalation():
    run = [*repeat(5), turn("One more."), call(), turn("One more."), call(), turn("I give up.")]
    assert judged(run)[-1].action == "stop"


@pytest.mark.parametrize("kind", ["pause", "cap"])
def test_a_hold_keeps_it_at_a_warning(kind):
    state, holds = Session(), Holds()
    judge(Policy(), state, Hold(session_id="*", kind=kind), 1.0, holds)
    decisions = [d for event in session(EMPTY) for d in judge(Policy(), state, event, 2.0, holds)]
    assert actions(decisions) == [(3, "warn")]


def test_a_session_that_only_talks_meets_its_budget():
    run = [turn(None, input_tokens=900, cached_input_tokens=800, output_tokens=100)] * 5
    decisions = judged(run, bounds={"max_tokens": 4500})
    assert actions(decisions) == [(3, "warn"), (4, "stop")]
    assert stopped_at(judged([turn(None, cost_usd=0.2)] * 5, bounds={"max_cost_usd": 0.5})) == 2


def test_a_turn_that_calls_no_tool_counts_toward_the_circuit_breaker():
    breaker = {"max_calls": 10}
    assert stopped_at(judged([turn(None)] * 20, circuit_breaker=breaker)) == 10
    run = [step for each in fresh(9) for step in (turn(None), each)]
    assert stopped_at(judged(run, circuit_breaker=breaker)) is None


@pytest.mark.parametrize(
    "name",
    [
        "replies_of_nothing_but_blanks",
        "a_prompt_that_grows_past_the_limit",
        "a_refusal_retried_with_back_off",
        "replies_that_decay_into_one_phrase",
    ],
)
def test_private_turns_are_stopped_as_plain_ones_are(name):
    run = steps(STUCK[name])
    assert actions(scrubbed(run, Scrubber(private=True))) == actions(judged(run, 5))


def test_private_turns_are_restated_only_word_for_word():
    private = Scrubber(private=True)
    assert stopped_at(scrubbed([turn("On it.")] * 12, private)) is not None
    for name in ("a_long_piece_in_parts", "back_off_while_the_provider_is_down"):
        assert scrubbed(steps(HEALTHY[name]), private) == []


def test_a_degenerate_reply_with_no_line_break_is_recognised_after_clipping():
    chant = ModelTurn(session_id="run", text="的" * 100_000)
    clipped = Scrubber().event(chant)
    assert len(clipped.text.encode()) <= 32_768
    assert [decision.strategy for decision in Warden().judge(clipped)] == ["degenerate_reply"]


def test_an_exempt_call_or_a_checkpoint_separates_turns():
    assert (
        judged([turn(""), call()] * 20, policy=Policy({"tools": {"bash": {"exempt": True}}})) == []
    )
    assert judged([turn(""), {"type": "checkpoint"}] * 20) == []


def test_no_wait_excuses_a_refusal():
    assert stopped_at(judged([turn("400 Bad Request", status="error")] * 12, gap=900)) == 7

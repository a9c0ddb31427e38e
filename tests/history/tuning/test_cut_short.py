"""Runs that end at a stop show only the least that they needed."""

import pytest

from loopwarden.history.tuning import summary_text
from loopwarden.history.tuning.archive import archived
from loopwarden.history.tuning.estimation import estimates, good_run
from loopwarden.history.tuning.settings import laid_over
from loopwarden.history.tuning.trials import ladder_series_for, score_of, trial_of
from loopwarden.history.tuning.tuning import replayed, tune
from loopwarden.schemas import LoopwardenError, Policy, SessionEnd
from loopwarden.schemas.events import Review


def killed(history, count, files, verdict="wrong"):
    for _ in range(count):
        history.run("coder", None, files)
        name = history.events[-1].session_id
        history.events.append(SessionEnd(session_id=name, outcome="stopped"))
        history.events.append(Review(session_id=name, decision_id=name, verdict=verdict))
    return history


def tuned(history, base=None):
    with archived(history.events, history.labels) as runs:
        return tune(runs, base or Policy(), 0.05)


def estimated(history):
    with archived(history.events, history.labels) as runs:
        return estimates([*filter(None, map(good_run, runs))], 0.9)[0]


def step_bound(tuning):
    return tuning.policy.rules("coder", None).bounds.max_iterations


def test_a_wrong_stop_at_the_last_call_is_a_false_stop_and_the_ladder_is_loosened(history):
    tuning = tuned(killed(history.add("coder", 60, 10), 20, [0] * 5))
    assert tuning.before.successes_stopped > 0 == tuning.held_out.successes_stopped
    assert tuning.policy.rules("coder", None).ladder.stop > 5


def test_they_do_not_pull_the_step_bound_down_or_make_a_promise(history):
    for length in range(10, 110):
        history.run("coder", "success", range(length))
        history.run("coder", "failure", range(150))
    alone = step_bound(tuned(history))
    tuning = tuned(killed(history, 400, range(3)))
    assert step_bound(tuning) >= alone
    assert tuning.held_out.successes > 100 and not tuning.is_confirmed
    assert "Good but cut short by a stop: 400 runs" in " ".join(summary_text.summary(tuning))


def test_a_step_bound_that_stopped_good_runs_is_given_room(history):
    base = Policy({"defaults": {"bounds": {"max_iterations": 20}}})
    assert step_bound(tuned(killed(history, 10, range(20)), base)) >= 30
    for _ in range(300):
        history.run("coder", "success", range(21))
    assert step_bound(tuned(killed(history.add("coder", 0, 40, 20), 40, range(20)), base)) >= 30


def test_the_summary_says_that_savings_after_a_real_kill_cannot_be_seen(history):
    tuning = tuned(killed(history.add("coder", 10, 0), 6, [0] * 5, "right"))
    assert "Failed and cut short by a stop: 6 runs" in " ".join(summary_text.summary(tuning))


def test_the_searchs_shortcuts_agree_with_a_replay(history):
    for length in range(1, 9):
        killed(killed(history, 1, [0] * length), 1, range(length))
    all_series = ladder_series_for(Policy(), "coder")
    with archived(history.events, history.labels) as runs:
        trials = [trial_of(run, all_series) for run in runs]
        for ladder in all_series[0]:
            for setting in (ladder, ladder._replace(max_iterations=5)):
                policy = laid_over(Policy(), {"coder": setting})
                assert score_of(trials, setting) == replayed(policy, runs), setting


def test_they_raise_an_estimate_and_never_lower_it(history):
    alone = estimated(history.add("coder", 40, 0, usual=10))
    assert estimated(killed(history, 200, range(2))) == alone
    assert estimated(killed(history, 20, range(50))).bounds.max_iterations == 51


def test_alone_they_give_no_estimate(history):
    with pytest.raises(LoopwardenError, match="every good run was cut short"):
        estimated(killed(history, 20, range(5)))

import json
import re
import tomllib

import pytest

from loopwarden.history.outcomes import read_labels
from loopwarden.history.readers import Reading
from loopwarden.history.tuning import summary_text
from loopwarden.history.tuning.archive import archived
from loopwarden.history.tuning.policy_file import policy_text
from loopwarden.history.tuning.report import report_html
from loopwarden.history.tuning.search import Option, chosen_from
from loopwarden.history.tuning.settings import laid_over
from loopwarden.history.tuning.trials import ladder_series_for, score_of, trial_of
from loopwarden.history.tuning.tuning import replayed, tune
from loopwarden.schemas import (
    Bounds,
    Checkpoint,
    LoopwardenError,
    Policy,
    SessionEnd,
    SessionStart,
    load_policy,
)
from tests.support.data import DATA, needs
from tests.support.docs import code_blocks
from tests.support.kafka import looping
from tests.support.shell import run_shell


def tuned(history, base=None, budget=0.05):
    with archived(history.events, history.labels) as runs:
        return tune(runs, base or Policy(), budget)


def step_bound(policy, agent):
    return policy.rules(agent, None).bounds.max_iterations


def test_agents_with_30_successes_get_their_own_setting_and_the_others_share_one(history):
    history.add("quick", 300, 20).add("slow", 30, 10, usual=20).add("a", 29, 5).add(None, 10, 5)
    tuning = tuned(history)
    groups = {group.name: group.agents for group in tuning.groups}
    assert groups == {None: ["(unnamed)", "a"], "quick": ["quick"], "slow": ["slow"]}
    assert step_bound(tuning.policy, "quick") == 8
    assert 35 <= step_bound(tuning.policy, "slow") <= 60
    assert tuning.is_confirmed and "within the budget" in summary_text.promise(tuning)
    assert tuning.held_out.saved > 0.7 > tuning.before.saved


def test_the_last_sliver_of_saving_is_not_bought_with_false_stops():
    figures = [(0, 0, 50), (1, 2, 94), (1, 3, 96), (5, 8, 100), (9, 14, 200)]
    frontier = [Option(stopped, risk, saved, {}) for stopped, risk, saved in figures]
    assert chosen_from(frontier, allowance=10).saved == 96


def test_held_out_runs_have_no_say_in_the_choice(history):
    for task in range(100):
        history.run("coder", "success", range(3), task=f"task-{task}")
        history.run("coder", "failure", range(30), task=f"task-{task}")
    for task in range(100):  # make one task's success long, until that task is a held-out one
        longer = type(history)()
        longer.events, longer.labels = list(history.events), dict(history.labels)
        longer.run("coder", "success", range(20), task=f"task-{task}")
        if (tuning := tuned(longer)).held_out.successes_stopped:
            break
    assert tuning.policy.hash == tuned(history).policy.hash
    assert tuning.held_out.successes_stopped == 1


def test_too_few_runs_promise_nothing_and_tighten_nothing(history):
    tuning = tuned(history.add("coder", 8, 8))
    assert tuning.policy.hash == Policy().hash
    assert "Too few runs" in policy_text(tuning) and "Too few runs" in report_html(tuning)


def test_one_run_is_enough_for_a_report(history):
    assert "Too few runs" in report_html(tuned(history.add("coder", 1, 0)))


def test_a_policy_that_stops_good_runs_is_loosened(history):
    for _ in range(40):
        history.run("poller", "success", [0] * 7 + [1])
        history.run("poller", "failure", [0] * 50)
    tuning = tuned(history)
    assert (tuning.before.false_stops, tuning.held_out.false_stops) == (1, 0)
    assert tuning.held_out.saved > 0.5


def test_outcomes_can_come_from_session_end(history):
    history.add("coder", 40, 10)
    expected = tuned(history).policy.hash
    history.events += [
        SessionEnd(session_id=k, outcome=v.outcome) for k, v in history.labels.items()
    ]
    history.events += [*looping("killed"), SessionEnd(session_id="killed", outcome="stopped")]
    history.labels = {}
    tuning = tuned(history)
    assert (tuning.policy.hash, tuning.unlabelled) == (expected, 1)


def test_runs_with_no_outcome_or_no_success_are_an_error(history):
    with pytest.raises(LoopwardenError, match="succeeded"):
        tuned(history.add("coder", 0, 3))
    history.labels = {}
    with pytest.raises(LoopwardenError, match="--labels"):
        tuned(history)


def test_the_file_means_the_tuned_policy_and_keeps_the_rest_of_the_base(history):
    hostile = '<script>alert("x")</script>*\n[tools.read]\x1b'
    base = {
        "preset": "cautious",
        "defaults": {"ignore_args": ["why"], "bounds": {"max_cost_usd": 500}},
        "tools": {"poll*": {"exempt": True}, "deploy": {"ladder": {"warn": 4}}},
        "agents": {"coder": {"tools": {"a.b": {"exempt": True}}}},
    }
    tuning = tuned(history.add(hostile, 40, 6).add("coder", 40, 6), Policy(base))
    written = Policy(tomllib.loads(policy_text(tuning)))
    assert written.hash == tuning.policy.hash
    assert written.rules("coder", "a.b").exempt and written.rules(None, "poll_job").exempt
    assert written.rules("coder", None).bounds.max_cost_usd == 500
    assert step_bound(written, hostile) and not step_bound(written, hostile.replace("*", "x"))
    html = report_html(tuning)
    assert "<svg" in html and not re.search(r"<script|https?:|src=|href=|\x1b", html)


def test_the_searchs_shortcuts_agree_with_a_replay(history):
    for number in range(30):
        files = [history.random.randrange(1 + number % 6) for _ in range(number + 1)]
        history.run("coder", "success" if number % 2 else "failure", files)
    for place in range(len(history.events) - 1, 300, -4):
        history.events.insert(place, Checkpoint(session_id=history.events[place].session_id))
    history.events.insert(0, SessionStart(session_id="run-11", bounds=Bounds(max_iterations=9)))
    history.events.insert(50, history.events[49])
    all_series = ladder_series_for(Policy(), "coder")
    with archived(history.events, history.labels) as runs:
        trials = [trial_of(run, all_series) for run in runs]
        for ladder in (ladder for series in all_series for ladder in series):
            for setting in (ladder, ladder._replace(max_iterations=5)):
                policy = laid_over(Policy(), {"coder": setting})
                assert score_of(trials, setting) == replayed(policy, runs), setting


def test_the_manuals_commands_work(history, tmp_path):
    history.add("coder", 40, 10).save(tmp_path)
    tuning, estimate = (run_shell(code, tmp_path) for code in code_blocks("docs/tuning.md", "sh"))
    assert "Too few runs" in tuning and "bound_iterations" in tuning
    assert step_bound(load_policy(tmp_path / "tuned.toml"), "coder") == 12
    assert "trade-off" in (tmp_path / "tuned.html").read_text("utf-8")
    assert "--max-iterations 8 --max-seconds 70.1 --max-cost 2.01" in estimate


def test_a_bad_file_is_named_and_the_rest_is_still_tuned(history, cli, tmp_path):
    history.add("coder", 10, 2).save(tmp_path)
    done = cli(
        "tune", "runs.jsonl", "lost.jsonl", "--labels", "labels.jsonl", "--json", cwd=tmp_path
    )
    assert (done.returncode, "lost.jsonl" in done.stderr) == (1, True)
    assert json.loads(done.stdout)["confirmed"] is False


@pytest.mark.parametrize("flags", [("--max-false-stops", "5"), ("--out", "runs.jsonl")])
def test_wrong_usage_is_refused(cli, tmp_path, flags):
    done = cli("tune", "runs.jsonl", *flags, cwd=tmp_path)
    assert (done.returncode, flags[0] in done.stderr) == (2, True)


@needs("corpus")
def test_tuning_on_recorded_runs_keeps_the_budget_and_saves_a_fifth():
    corpus = DATA / "corpus"
    events = Reading(sorted(map(str, corpus.glob("*.events.jsonl.gz"))))
    with archived(events, read_labels(corpus / "labels.jsonl")) as runs:
        score = tune(runs, Policy(), 0.05).held_out
    assert score.false_stops <= 0.05 and score.saved >= 0.2


def test_the_warnings_to_good_runs_and_the_setting_for_new_agents_are_shown(history, cli, tmp_path):
    for _ in range(20):
        history.run("poller", "success", [0, 0, 0, 1])
    history.add("coder", 40, 10).save(tmp_path)
    arguments = "tune", "runs.jsonl", "--labels", "labels.jsonl"
    figures = json.loads(cli(*arguments, "--json", cwd=tmp_path).stdout)
    rows = {row["agent"]: (row["warned_before"], row["warned"]) for row in figures["agents"]}
    assert rows == {None: (1, 1), "coder": (0, 0)}
    assert figures["warned"] == figures["warned_before"] == 6 / 18
    for text in cli(*arguments, cwd=tmp_path).stdout, (tmp_path / "tuned.html").read_text("utf-8"):
        assert "100% → 100%" in text and "warns 6 of those successful runs (33.3%)" in text
        assert "also binds every new agent" in text


def test_a_new_agent_is_said_to_be_untuned_if_every_agent_has_its_own_setting(history):
    assert "[defaults], which was not tuned" in report_html(tuned(history.add("coder", 40, 4)))

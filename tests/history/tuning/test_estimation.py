import json
import random

import pytest
from msgspec.structs import astuple

from loopwarden.client.runner import Bounds, Loop, Until
from loopwarden.history.tuning import calibration
from loopwarden.history.tuning.archive import archived
from loopwarden.history.tuning.estimation import GoodRun, estimates, good_run
from loopwarden.history.tuning.tuning import replayed
from loopwarden.schemas import Checkpoint, LoopwardenError, Policy, SessionEnd, ToolCall


@pytest.mark.parametrize(
    ("hits", "runs", "bound"), [(0, 10, 0.2589), (1, 20, 0.2161), (5, 100, 0.1023), (3, 3, 1)]
)
def test_the_upper_bound_is_that_of_the_tables(hits, runs, bound):
    assert calibration.upper_bound(hits, runs) == pytest.approx(bound, abs=1e-4)


@pytest.mark.parametrize("runs", [59, 93, 300, 5000])
def test_most_hits_is_the_inverse_of_the_upper_bound(runs):
    hits = calibration.most_hits(runs, 0.05)
    assert calibration.upper_bound(hits, runs) <= 0.05 < calibration.upper_bound(hits + 1, runs)


def test_the_chosen_share_of_new_runs_fits_in_all_the_bounds_at_once():
    draw = random.Random(1)

    def run():
        return GoodRun(None, (draw.randint(1, 99), draw.expovariate(0.1), draw.expovariate(1), 0))

    fits = []
    for _ in range(20):
        [estimate] = estimates([run() for _ in range(200)], 0.9)
        limits = astuple(estimate.bounds)[:3]
        assert estimate.bounds.max_tokens is None
        fits += [all(map(lambda u, m: u <= m, run().used, limits)) for _ in range(200)]
    assert 0.88 <= sum(fits) / len(fits) <= 0.93


def test_suggested_bounds_stop_no_more_runs_than_they_say(history):
    history.add("coder", 60, 10, usual=10).add("other", 5, 0)
    with archived(history.events, history.labels) as runs:
        everyone, coder = estimates([*filter(None, map(good_run, runs))], 0.8)
        names = Bounds.__struct_fields__
        bounds = {name: limit for name in names if (limit := getattr(everyone.bounds, name))}
        score = replayed(Policy({"defaults": {"bounds": bounds}}), runs)
    assert (everyone.runs, coder.agent, coder.runs) == (65, "coder", 60)
    assert 0 < score.false_stops == pytest.approx(1 - everyone.fit) and everyone.fit >= 0.8


def test_iterations_are_checkpoints_and_no_cost_counts_twice():
    iteration = [ToolCall(session_id="s", tool="t", cost_usd=1)] * 3
    events = [*iteration, Checkpoint(session_id="s", cost_usd=3)] * 2
    with archived([*events, SessionEnd(session_id="s", outcome="success")], {}) as [run]:
        assert good_run(run).used == (2, 0, 6, 0)


def test_no_successful_run_is_an_error():
    with pytest.raises(LoopwardenError, match="no successful run"):
        estimates([], 0.9)


def test_state_folders_count_as_past_runs(cli, tmp_path):
    for goal in (2, 3, 99):
        until = Until(schema={"const": goal})
        Loop(tmp_path / str(goal)).run(lambda n: n + 1, Bounds(max_iterations=5), until, input=0)
    done = cli("estimate", *tmp_path.iterdir(), "--json")
    estimate = json.loads(done.stdout)
    assert (estimate["runs"], estimate["bounds"]["max_iterations"]) == (2, 3)
    assert "Too few runs" in done.stderr
    assert cli("estimate", tmp_path, "--json").stdout == done.stdout

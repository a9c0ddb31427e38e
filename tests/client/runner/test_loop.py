import asyncio
import json
import shutil
import threading
import time
from pathlib import Path

import pytest

from loopwarden.client.runner import Bounds, Loop, LoopRefused, Until
from loopwarden.schemas import LoopwardenError

FORMAT_1 = Path(__file__).with_name("format-1")


@pytest.fixture
def loop(tmp_path):
    return Loop(tmp_path / "state")


def count(handoff):
    return {"n": (handoff or {"n": 0})["n"] + 1, "cost_usd": 0.1, "tokens": 100}


def test_each_handoff_feeds_the_next_until_the_contract_is_met(loop):
    result = loop.run(count, Bounds(max_iterations=9), Until(metrics="n>=4"), input={"n": 1})
    assert (result.met, result.exit_code, result.handoff["n"], result.cost_usd) == (True, 0, 4, 0.3)
    trail = [(c.iteration, c.input["n"], c.output["n"], c.ok) for c in loop.checkpoints()]
    assert trail == [(1, 1, 2, True), (2, 2, 3, True), (3, 3, 4, True)]


@pytest.mark.parametrize(
    ("bounds", "strategy", "iterations"),
    [
        (Bounds(max_iterations=3, max_cost_usd=5), "bound_iterations", 3),
        (Bounds(max_iterations=50, max_cost_usd=1), "bound_cost", 10),
        (Bounds(max_tokens=250), "bound_tokens", 3),
    ],
)
def test_the_first_bound_reached_stops_it(loop, bounds, strategy, iterations):
    result = loop.run(count, bounds)
    assert (result.strategy, result.iterations, result.exit_code) == (strategy, iterations, 3)


def test_success_on_the_last_allowed_iteration_counts(loop):
    assert loop.run(count, Bounds(max_iterations=2), Until(metrics=["n==2"])).met


@pytest.mark.parametrize(
    ("bounds", "until", "cause"),
    [
        (Bounds(), None, "no bound"),
        (Bounds(max_iterations=-1), None, "max_iterations"),
        (Bounds(max_iterations=1), Until(metrics="high"), "threshold"),
        (Bounds(max_iterations=1), Until(schema={"type": "thing"}), "schema"),
    ],
)
def test_a_bad_plan_leaves_nothing_behind(loop, tmp_path, bounds, until, cause):
    with pytest.raises(LoopRefused, match=cause):
        loop.run(count, bounds, until)
    assert not (tmp_path / "state").exists()


def test_resume_grants_a_further_allowance_or_the_same_again(loop):
    loop.run(count, Bounds(max_iterations=2))
    assert loop.resume(count, Bounds(max_iterations=3)).iterations == 5
    result = loop.resume(count)
    assert (result.iterations, result.handoff["n"], result.cost_usd) == (7, 7, 0.7)


def test_a_bound_that_resume_does_not_name_stays_in_force(loop):
    loop.run(count, Bounds(max_iterations=2, max_cost_usd=0.5))
    result = loop.resume(count, Bounds(max_iterations=100))
    assert (result.strategy, result.iterations) == ("bound_cost", 5)


def test_a_folder_is_not_started_twice_and_a_finished_loop_does_not_resume(loop):
    until = Until(check=lambda handoff: handoff["n"] == 2)
    loop.run(count, Bounds(max_iterations=1), until)
    with pytest.raises(LoopRefused, match="already holds a loop"):
        loop.run(count, Bounds(max_iterations=1))
    with pytest.raises(LoopRefused, match="needs `check`"):
        loop.resume(count)
    assert loop.resume(count, check=until.check).met
    with pytest.raises(LoopRefused, match="has finished"):
        loop.resume(count, check=until.check)


@pytest.mark.parametrize("failure", [OSError("model is down"), StopIteration()])
def test_a_function_that_raises_fails_one_iteration(loop, failure):
    failures = [failure]

    def flaky(handoff):
        if failures:
            raise failures.pop()
        return count(handoff)

    result = loop.run(flaky, Bounds(max_iterations=5), Until(metrics="n>=1"), input=count(None))
    first, second = loop.checkpoints()
    assert not first.ok and (str(failure) or "StopIteration") in first.error
    assert (second.input["n"], result.met, result.cost_usd) == (1, True, 0.1)


def test_a_handoff_that_is_not_json_is_a_clear_error(loop):
    with pytest.raises(LoopwardenError, match="a handoff must be a JSON value"):
        loop.run(lambda _: object(), Bounds(max_iterations=1))


def test_the_time_bound_interrupts_a_plain_function(loop):
    ended = threading.Event()

    def hang(_):
        try:
            while True:
                time.sleep(0.01)
        finally:
            ended.set()

    result = loop.run(hang, Bounds(max_seconds=0.5))
    assert (result.strategy, result.iterations) == ("bound_time", 0)
    assert ended.wait(30)


async def test_the_time_bound_cancels_a_coroutine(loop):
    result = await loop.run_async(lambda _: asyncio.Event().wait(), Bounds(max_seconds=0.1))
    assert (result.strategy, result.iterations) == ("bound_time", 0)


async def test_a_running_loop_is_locked_and_a_cancelled_one_resumes(loop):
    reached = asyncio.Event()

    async def stall_at_three(handoff):
        if handoff and handoff["n"] == 2:
            reached.set()
            await asyncio.Event().wait()
        return count(handoff)

    task = asyncio.create_task(loop.run_async(stall_at_three, Bounds(max_iterations=4)))
    await reached.wait()
    with pytest.raises(LoopRefused, match="another runner"):
        await loop.resume_async(count)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert loop.resume(count).handoff["n"] == 4  # the plain call works inside an event loop too


@pytest.mark.parametrize(
    ("handoffs", "strategy", "iterations"),
    [
        ("aaaaaaaaaaaa", "output_stagnation", 5),
        ("xyabababab12", "cycle_detection", 8),
        ("abcabcabcabc", "cycle_detection", 9),
        ([{"to do": "tests", "cost_usd": n} for n in range(12)], "output_stagnation", 5),
        ("abacadaeafag", "bound_iterations", 12),
        (["", "\n", None, '{"cost_usd": 1}'] * 3, "bound_iterations", 12),
    ],
)
def test_repeating_handoffs_stop_it_early(loop, handoffs, strategy, iterations):
    script = iter(handoffs)
    result = loop.run(lambda _: next(script), Bounds(max_iterations=12))
    assert (result.strategy, result.iterations) == (strategy, iterations)
    assert result.exit_code == (3 if iterations == 12 else 4)


def test_repeats_can_be_allowed(loop):
    assert loop.run(lambda _: "a", Bounds(max_iterations=8), stop_on_repeats=False).iterations == 8


@pytest.mark.parametrize("handoff", ["", {"cost_usd": -5}])
def test_a_cost_bound_that_nothing_feeds_does_not_run_for_ever(loop, caplog, handoff):
    result = loop.run(lambda _: handoff, Bounds(max_cost_usd=1))
    assert (result.exit_code, result.iterations, result.cost_usd) == (3, 10, 0)
    assert "cost_usd" in caplog.text


def test_format_1_still_resumes(loop, tmp_path):
    shutil.copytree(FORMAT_1, tmp_path / "state")
    result = loop.resume(count)
    assert (result.met, result.iterations, result.cost_usd) == (True, 3, 0.3)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("loop.json", json.dumps({"version": 2}), "format 2"),
        ("checkpoints/000002.json", json.dumps({"version": 2}), "format 2"),
        ("checkpoints/000002.json", "{", "000002.json is damaged"),
        ("checkpoints/000001.json", None, "000001.json: No such file"),
        ("checkpoints/000002.json", None, "checkpoint 2 is missing"),
    ],
)
def test_a_later_or_damaged_folder_is_refused(loop, tmp_path, name, content, cause):
    path = shutil.copytree(FORMAT_1, tmp_path / "state") / name
    path.write_text(content) if content else path.unlink()
    with pytest.raises(LoopRefused, match=cause):
        loop.resume(count)

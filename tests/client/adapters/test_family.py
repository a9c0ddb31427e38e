"""Parents and children of a program that reports its runs itself."""

import contextvars
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from msgspec.structs import replace

from loopwarden.client import AgentStopped, Supervisor
from loopwarden.schemas import LoopwardenError, Policy, Stop


def bounded(**bounds):
    return Supervisor(Policy({"defaults": {"bounds": bounds}}))


def turns_until_stopped(run, most=50):
    for made in range(most):
        try:
            run.check()
        except AgentStopped:
            return made
        run.model_turn(model="gpt-4o", input_tokens=40_000)  # $0.10
    return None


def test_a_run_in_the_block_of_one_at_work_is_its_child():
    with bounded(max_cost_usd=0.5).start("lead") as parent:
        parent.model_turn(cost_usd=0.2)
        with Supervisor().start() as child, Supervisor().start() as grandchild:
            assert turns_until_stopped(grandchild) == 3
            assert child.stopped.reason == "Its parent session was stopped: lead (bound_cost)"
        assert parent.stopped.strategy == "bound_cost"
        assert turns_until_stopped(Supervisor().start()) == 0
        assert turns_until_stopped(Supervisor().start(parent=None)) is None
    assert turns_until_stopped(Supervisor().start()) is None


def test_runs_that_are_opened_together_or_with_no_block_are_not_linked():
    supervisor = bounded(max_cost_usd=0.5)
    with supervisor.start() as first, supervisor.start() as second:
        assert (turns_until_stopped(first), turns_until_stopped(second)) == (5, 5)
    (third := supervisor.start()).model_turn(cost_usd=0.4)
    assert (turns_until_stopped(supervisor.start()), turns_until_stopped(third)) == (5, 1)


def test_blocks_that_close_out_of_order_leave_no_parent_behind():
    supervisor, first, second = bounded(max_cost_usd=0.5), ExitStack(), ExitStack()
    for block in (first, second):
        turns_until_stopped(block.enter_context(supervisor.start()))
    first.close()
    contextvars.copy_context().run(second.close)
    assert turns_until_stopped(supervisor.start()) == 5


async def test_runs_in_generators_that_one_caller_advances_are_not_linked():
    def stream():
        with supervisor.start() as run:
            yield turns_until_stopped(run)

    async def async_stream():
        with supervisor.start() as run:
            yield turns_until_stopped(run)

    supervisor = bounded(max_cost_usd=0.5)
    streams, async_streams = [stream(), stream()], [async_stream(), async_stream()]
    assert [*map(next, streams)] + [await anext(each) for each in async_streams] == [5] * 4


def test_children_on_threads_name_their_parent_and_no_spend_is_lost():
    def work(_):
        with supervisor.start(parent=parent) as run:
            turns_until_stopped(run, 10)

    supervisor = bounded(max_tokens=32 * 10 * 40_000)
    parent = supervisor.start()
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(31)))
    assert parent.stopped is None
    work(31)
    assert parent.stopped.reason == "Token bound reached: 12,800,000 of 12,800,000"


def test_a_child_outlives_a_parent_that_finished_but_not_one_that_was_stopped():
    supervisor = Supervisor()
    finished, stopped = supervisor.start(), supervisor.start()
    children = [supervisor.start(parent=parent) for parent in (finished, stopped)]
    supervisor.send(Stop(session_id=stopped.session_id))
    finished.end(), stopped.end()
    assert [turns_until_stopped(child) for child in children] == [None, 0]


def test_neither_a_shadow_stop_nor_a_shared_budgets_is_passed_on():
    class OverBudget(Supervisor):
        def standing(self, run):
            decision = super().standing(run)
            return decision and replace(decision, strategy="shared_budget")

    bounds = {"bounds": {"max_cost_usd": 0.2}}
    for kind, settings in ((Supervisor, bounds | {"shadow": True}), (OverBudget, bounds)):
        parent = kind(Policy({"defaults": settings})).start()
        assert turns_until_stopped(Supervisor().start(parent=parent)) is None


def test_too_many_children_stop_their_parent():
    supervisor = Supervisor(Policy({"defaults": {"spawning": {"max_descendants": 3}}}))
    parent = supervisor.start()
    made = [turns_until_stopped(supervisor.start(parent=parent), 2) for _ in range(5)]
    assert (made, parent.stopped.strategy) == ([None, None, None, 1, 0], "runaway_spawning")


def test_a_parent_is_told_once_of_a_stop_that_its_tool_kept_quiet_about():
    parent = Supervisor().start()
    child = bounded(max_cost_usd=0.2).start(parent=parent)
    turns_until_stopped(child)
    parent.record("delegate", "owls", "")
    assert "A sub-agent was stopped by Loopwarden. Cost bound reached" in parent.check()
    assert parent.check() is None


@pytest.mark.parametrize("cost", [float("nan"), -5, "free"])
def test_a_childs_invalid_figure_spoils_no_total(cost):
    child = Supervisor().start(parent=bounded(max_cost_usd=0.5).start())
    child.model_turn(cost_usd=cost)
    assert turns_until_stopped(child) == 5


def test_a_parent_must_be_a_run():
    with pytest.raises(LoopwardenError, match="`parent` is 'job-1'; expected a Run"):
        Supervisor().start(parent="job-1")

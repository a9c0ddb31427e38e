import asyncio
import select
import signal
import subprocess

import pytest

from loopwarden.client.emitter import Emitter
from loopwarden.client.kill import KillSwitch, SessionStopped, cancel_task, end_process_group
from loopwarden.client.subscriber import Subscriber
from loopwarden.schemas import LoopwardenError, decode_event
from tests.support.control import announce, decision
from tests.support.kafka import eventually, records

# The child ignores SIGTERM, and holds the pipe open for as long as it lives.
STUBBORN = ["sh", "-c", "(trap '' TERM; echo ready; exec sleep 300) & wait"]


@pytest.fixture
def switch(route):
    with Emitter(route) as emitter, Subscriber(route) as subscriber:
        assert subscriber.wait_ready(60)
        yield KillSwitch(subscriber, emitter)


def confirmed(connection):
    events = (decode_event(r.value) for r in records(connection, connection.topics.events))
    return [(event.session_id, event.outcome) for event in events]


async def test_a_stopped_task_is_cancelled_and_then_confirmed(connection, switch):
    stuck, healthy = (asyncio.create_task(asyncio.sleep(300)) for _ in range(2))
    switch.task("stuck", stuck)
    switch.task("healthy", healthy)
    announce(connection, decision("healthy", strategy="contract_met"), decision("stuck"))
    await asyncio.wait([stuck], timeout=60)

    assert stuck.cancelled()
    assert await asyncio.to_thread(eventually, lambda: confirmed(connection)) == [
        ("stuck", "stopped")
    ]
    assert healthy.cancel()


async def test_run_gives_the_result_or_the_reason(connection, switch):
    async def stuck():
        announce(connection, decision("stuck", reason="It repeats"))
        await asyncio.sleep(300)

    assert await switch.run("healthy", asyncio.sleep(0, "answer")) == "answer"
    with pytest.raises(SessionStopped, match="stuck was stopped: It repeats"):
        await switch.run("stuck", stuck())
    assert await switch.run("stuck", asyncio.sleep(0.05, "a new run")) == "a new run"
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(switch.run("slow", asyncio.sleep(300)), 0.01)


def test_a_stopped_process_ends_with_all_that_it_started(connection, switch):
    with subprocess.Popen(STUBBORN, start_new_session=True, stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            with switch:
                switch.process("stuck", agent, grace=0.2)
                announce(connection, decision("stuck"))
                agent.wait(60)
            assert select.select([agent.stdout], [], [], 0)[0], "the child is still running"
            assert eventually(lambda: confirmed(connection)) == [("stuck", "stopped")]
            assert agent.returncode == -signal.SIGTERM
        finally:
            end_process_group(agent, 0)


async def test_an_asyncio_process_ends_too_but_only_once():
    agent = await asyncio.create_subprocess_exec("sleep", "300", start_new_session=True)
    assert await asyncio.to_thread(end_process_group, agent)
    assert await agent.wait() == -signal.SIGTERM
    assert not end_process_group(agent)


def test_a_process_that_shares_our_group_is_refused():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as agent:
        with pytest.raises(LoopwardenError, match="start_new_session=True"):
            end_process_group(agent)
        assert agent.poll() is None


async def test_a_task_can_be_cancelled_from_another_thread():
    task, ended = asyncio.create_task(asyncio.sleep(300)), asyncio.Event()
    await asyncio.to_thread(cancel_task, task, ended.set)
    await asyncio.wait_for(ended.wait(), 60)
    assert task.cancelled()

"""A stop reaches the right run and holds, with real Kafka and a real worker."""

import asyncio
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest

from loopwarden.client import (
    AgentStopped,
    Emitter,
    FleetSupervisor,
    KillSwitch,
    Loop,
    Subscriber,
    end_process_group,
)
from loopwarden.schemas import Bounds, Pardon, SessionEnd, Stop
from tests.support.frameworks import QUESTION, healthy, langchain_agent
from tests.support.kafka import decisions, eventually, looping, send
from tests.support.workers import Worker, drain, published, replayed


@contextmanager
def switched(connection, **callbacks):
    with Emitter(connection) as emitter, Subscriber(connection, **callbacks) as subscriber:
        assert subscriber.wait_ready(60)
        with KillSwitch(subscriber, emitter) as switch:
            yield switch, subscriber, emitter


@contextmanager
def process(switch, session_id):
    with subprocess.Popen(["sleep", "300"], start_new_session=True) as agent:
        try:
            switch.process(session_id, agent)
            yield agent
        finally:
            end_process_group(agent, 0)


def hear_out(connection, subscriber, session_id):
    """Wait until the subscriber has dealt with every decision on the events so far."""
    drain(connection)
    send(connection, looping(marker := f"after-{session_id}"))
    assert subscriber.wait_for(marker, 60)


def test_the_agents_clock_decides_no_kill(spawn, connection):
    skews = {"behind": -5, "far-behind": -7200, "ahead": 20}
    with switched(connection) as (switch, subscriber, _):
        for name, skew in skews.items():
            send(connection, looping(f"late-{name}", 9, ts=time.time() + skew))
            send(connection, [SessionEnd(session_id=f"late-{name}")])
        with process(switch, "late-ahead") as first, process(switch, "late-behind") as second:
            Worker(spawn)
            hear_out(connection, subscriber, "late")
            assert subscriber.is_stopped("late-ahead")
            assert (first.poll(), second.poll()) == (None, None)

        for name, skew in skews.items():
            with process(switch, name) as stuck:
                send(connection, looping(name, 9, ts=time.time() + skew))
                assert stuck.wait(60) == -signal.SIGTERM
            with process(switch, name) as innocent:
                hear_out(connection, subscriber, name)
                assert innocent.poll() is None


async def test_a_stop_for_events_that_were_still_buffered_spares_the_next_run(spawn, connection):
    Worker(spawn)
    with switched(connection) as (switch, subscriber, emitter):
        session = emitter.session("job")
        for _ in range(9):
            session.tool_call("ls", "src", "main.py")
        session.end("success")
        switch.task("job", task := asyncio.create_task(asyncio.sleep(300)))
        assert emitter.flush(60)
        await asyncio.to_thread(hear_out, connection, subscriber, "job")
        assert subscriber.is_stopped("job") and not task.done()
        task.cancel()


def test_an_operators_stop_holds_for_a_threads_next_messages(spawn, connection):
    def ask(script):
        config = {"configurable": {"thread_id": "chat"}}
        return langchain_agent(script, supervisor).invoke(QUESTION, config)["messages"][-1].content

    def stop_at_the_second_call(script):
        if len(script.searched) == 2:
            assert supervisor.emitter.flush(60)
            send(connection, [Stop(session_id="chat")])
            assert supervisor.subscriber.wait_for("chat", 60)

    Worker(spawn)
    with FleetSupervisor(connection) as supervisor:
        assert supervisor.subscriber.wait_ready(60)
        with pytest.raises(AgentStopped):
            ask(healthy(think=stop_at_the_second_call))
        with pytest.raises(AgentStopped, match="operator"):
            ask(script := healthy())
        with supervisor.start("chat"), pytest.raises(AgentStopped):
            ask(script)  # under an id with a suffix
        assert script.prompts == []
        send(connection, [Pardon(session_id="chat")])
        eventually(lambda: not supervisor.subscriber.is_stopped("chat"))
        assert ask(healthy()) == "Done"


def test_a_bounded_loop_obeys_a_stop_from_before_it_began(spawn, connection, tmp_path):
    Worker(spawn)
    send(connection, [*looping("job", 1), Stop(session_id="job")])
    eventually(lambda: decisions(connection))
    loop, handoffs = Loop(tmp_path / "loop", connection=connection), []
    result = loop.run(handoffs.append, Bounds(max_iterations=3), session_id="job")
    assert (result.strategy, handoffs) == ("operator", [])
    assert loop.resume(lambda handoff: time.time()).iterations == 3


def test_stops_and_pardons_outlast_expiry_and_a_restart(spawn, cli, connection, tmp_path):
    (tmp_path / "policy.toml").write_text("idle_seconds = 1")
    policy, stops = ("--policy", tmp_path / "policy.toml"), []
    with switched(connection, on_stop=stops.append) as (_, subscriber, _):
        send(connection, [*looping("nightly"), *looping("idle"), Stop(session_id="barred")])
        worker = Worker(spawn, *policy)
        drain(connection)
        eventually(lambda: worker.metric("checkpoints_total") > 1 and not worker.metric("sessions"))
        assert worker.process.stop() == 0

        send(connection, [*looping("nightly"), Pardon(session_id="idle"), *looping("barred")])
        Worker(spawn, *policy)
        hear_out(connection, subscriber, "all")
        assert [stop.run_id for stop in stops if stop.session_id == "nightly"] == ["#1", "#2"]
        assert [subscriber.is_stopped(name) for name in ("idle", "barred")] == [False, True]
    assert [d.action for d in decisions(connection) if d.session_id == "barred"] == [
        "stop",
        "stop",
        "escalate",
    ]
    assert replayed(cli, "--from-topic", *policy) == published(connection)

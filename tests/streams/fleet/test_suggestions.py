"""Suggestions from a real events topic, in a real child process."""

import asyncio
import os
import subprocess
import sys
import time
import tomllib

import psutil
import pytest
from aiokafka.admin import NewTopic

from loopwarden.client.connection import Connection
from loopwarden.client.kafka import admin, producer
from loopwarden.client.routing import partition_of
from loopwarden.history.sparing import StoppedRun
from loopwarden.history.sparing.from_topic import Limits, suggest
from loopwarden.schemas import Policy, SessionEnd, encode
from loopwarden.schemas.errors import LoopwardenError
from loopwarden.schemas.events import Review
from loopwarden.streams.broker import free_port
from loopwarden.streams.fleet import suggestions as module
from loopwarden.streams.fleet.suggestions import Suggestions
from tests.support.kafka import eventually, looping, records, run, send

PARTITIONS = 4
BEGAN = int(time.time()) - 6 * 86_400
WORKING = {"state": "working"}


def stop_of(session_id="wrong", strategy="exact_repeat"):
    partition = partition_of(session_id.encode(), PARTITIONS)
    about = f"stop of {session_id}", session_id, strategy, False
    return StoppedRun(*about, partition, BEGAN, BEGAN + 4, BEGAN + 4)


async def fill(connection):
    """A run that was stopped six days ago, and an hour ago some others, one of them reviewed."""
    topic, later = connection.topics.events, int(time.time()) - 3600
    async with admin(connection) as client:  # unlike ours, this topic keeps the producer's times
        await client.create_topics([NewTopic(topic, PARTITIONS, 1)])
    review = Review(session_id="right", decision_id="d", verdict="right", stopped_at=later + 104)
    series = [
        (BEGAN, looping("wrong", agent="coder")),
        *((later + 5 * n, looping(f"other-{n}", agent="writer")) for n in range(20)),
        (later + 100, [*looping("right", 8, agent="coder", cost_usd=0.25), review]),
    ]
    async with producer(connection) as client:
        await client.send(topic, b"not an event", b"wrong", timestamp_ms=1000 * BEGAN)
        for start, events in series:
            for at, event in enumerate(events, start):
                key = event.session_id.encode()
                await client.send(topic, encode(event), key, timestamp_ms=1000 * at)
        await client.flush()


@pytest.fixture
async def suggestions(connection):
    suggestions = Suggestions(connection)
    yield suggestions
    await suggestions.close()


def replays(parent=None):
    children = psutil.Process(parent).children()
    return [c for c in children if is_running(c) and "sparing" in c.cmdline()[-1]]


def is_running(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


async def answer(suggestions, stop, policy=None):
    while (found := suggestions.get(stop, policy or {})) == WORKING:
        await asyncio.sleep(0.05)
    return found


async def test_an_old_stop_gets_its_changes_and_their_effects(connection, suggestions):
    await fill(connection)
    assert suggestions.get(stop_of(), {}) == WORKING
    done = await answer(suggestions, stop_of())

    assert done["state"] == "done" and "so far" in done["note"]
    until = pytest.approx(time.time(), abs=120)
    assert done["replayed"] == {"since": BEGAN, "until": until, "runs": 2, "complete": True}
    narrow, wider = done["changes"]
    assert Policy(tomllib.loads(narrow["toml"])).rules("coder", "bash").ladder.stop == 8
    right = {"session_id": "right", "agent": "coder", "outcome": None, "verdict": "right"}
    for change, kind, calls in ((narrow, "stopped later", 1), (wider, "no longer stopped", 3)):
        extra = {"calls": calls, "cost_usd": 0.25 * calls}
        runs = [right | extra | {"kind": kind}]
        assert change["others"] == {"count": 1, "marked_right": 1, **extra, "runs": runs}

    assert suggestions.get(stop_of(), {}) is done
    spared = await answer(suggestions, stop_of(), tomllib.loads(narrow["toml"]))
    assert (spared["changes"], spared["replayed"]) == ([], None)
    assert "already spares" in spared["note"]
    assert "left the topic" in (await answer(suggestions, stop_of("gone")))["note"]


def test_other_runs_of_the_session_at_the_same_moment_are_left_out(connection):
    ended = SessionEnd(session_id="s", outcome="success")
    send(connection, [ended, *looping("s"), ended, *looping("s", agent="another", tool="curl")])
    first, *_, last = logged = records(connection, connection.topics.events)
    times = (each.timestamp / 1000 for each in (first, logged[5], last))
    about = "id", "s", "exact_repeat", False, first.partition, *times
    found = suggest(connection, StoppedRun(*about, first_offset=1, end_offset=6), Policy())
    assert "so far" in found["note"]
    assert ["curl" in change["toml"] for change in found["changes"]] == [False, False]


def test_the_work_is_limited_and_the_answer_says_so(connection):
    run(fill(connection))
    latest = suggest(connection, stop_of(), Policy(), Limits(records=20))
    assert latest["replayed"]["since"] > time.time() - 3700 and "last 20 events" in latest["note"]
    assert (latest["replayed"]["complete"], latest["changes"][0]["others"]["count"]) == (False, 1)

    hurried = suggest(connection, stop_of(), Policy(), Limits(seconds=0))
    assert not hurried["replayed"]["complete"] and "cut off" in hurried["note"]
    with pytest.raises(LoopwardenError, match="too much to replay"):
        suggest(connection, stop_of(), Policy(), Limits(run_bytes=100))


async def test_a_failure_is_given_once_and_then_tried_again(connection, suggestions):
    failed = await answer(suggestions, stop_of())
    assert failed["state"] == "failed" and "does not exist" in failed["error"]
    await fill(connection)
    assert (await answer(suggestions, stop_of()))["state"] == "done"


@pytest.fixture
def away():
    """With no Kafka there, a replay waits for some seconds."""
    return Connection(broker=f"127.0.0.1:{free_port()}")


async def test_with_kafka_away_it_fails_and_names_the_broker(away):
    failed = await answer(Suggestions(away), stop_of())
    assert failed["state"] == "failed" and away.broker in failed["error"]


async def test_one_child_runs_at_a_time_and_closing_ends_it(away):
    suggestions = Suggestions(away)
    for number in range(2 * module.KEPT):
        suggestions.get(stop_of(f"run-{number}"), {})
    await asyncio.sleep(1)
    assert len(replays()) == 1
    await suggestions.close()
    assert (replays(), asyncio.all_tasks()) == ([], {asyncio.current_task()})


async def test_a_replay_that_takes_too_long_is_ended(away, monkeypatch):
    monkeypatch.setattr(module, "TIMEOUT_SECONDS", 0.5)
    assert "did not finish" in (await answer(Suggestions(away), stop_of()))["error"]
    assert replays() == []


async def test_an_old_answer_is_worked_out_again(away, monkeypatch):
    monkeypatch.setattr(module, "FRESH_SECONDS", 1)
    suggestions, stop = Suggestions(away), stop_of(strategy="operator")
    assert "An operator" in (await answer(suggestions, stop))["note"]
    await asyncio.sleep(1)
    assert suggestions.get(stop, {}) == WORKING
    await suggestions.close()


def test_the_child_ends_with_an_app_that_is_killed(away):
    script = f"""if True:
        import asyncio
        from loopwarden.streams.fleet.suggestions import *
        async def main():
            Suggestions(Connection(broker={away.broker!r})).get({stop_of()!r}, {{}})
            await asyncio.sleep(60)
        asyncio.run(main())
    """
    with subprocess.Popen([sys.executable, "-P", "-c", script]) as app:
        try:
            [child] = eventually(lambda: replays(app.pid))
            eventually(lambda: child.nice() > os.nice(0))  # it has read its request
        finally:
            app.kill()
    assert eventually(lambda: not is_running(child), seconds=5)

"""Blocking access to a test's topics. It works inside async tests too."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

from loopwarden.client.kafka import publish, read_range
from loopwarden.client.topics import ensure_topics
from loopwarden.schemas import Event, ToolCall, decode_decision, event_from


def run(coroutine):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()


def eventually(condition, seconds=60):
    """What `condition` returns, as soon as that is true."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s: {condition}"
        time.sleep(0.2)
    return result


def records(connection, topic):
    """All that is in the topic now."""

    async def read():
        await ensure_topics(connection)
        return [record async for batch in read_range(connection, topic) for record in batch]

    return run(read())


def sessions_in(connection):
    """The session of each event published so far, sorted."""
    return sorted(record.key.decode() for record in records(connection, connection.topics.events))


def decisions(connection, shadow=False):
    """The decisions published so far, each once."""
    topic = connection.topics.shadow if shadow else connection.topics.control
    found = (decode_decision(record.value) for record in records(connection, topic))
    return list({decision.id: decision for decision in found}.values())


def send(connection, events):
    """Publish events, given as objects or as dictionaries."""
    run(ensure_topics(connection))
    run(publish(connection, [e if isinstance(e, Event) else event_from(e) for e in events]))


def looping(session_id, calls=5, **fields):
    """A session that makes one call again and again: the third warns and the fifth stops."""
    call = {"tool": "bash", "args": {"command": "ls src"}, "output": "main.py"} | fields
    return [ToolCall(session_id=session_id, seq=seq, **call) for seq in range(calls)]

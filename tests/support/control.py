"""Puts decisions on the control topic, as a worker would."""

import json
import uuid

from loopwarden.client.kafka import producer
from loopwarden.client.topics import ensure_topics
from tests.support.kafka import run
from tests.support.vectors import vectors


def decision(session_id, action="stop", **fields):
    given = {"id": uuid.uuid4().hex, "session_id": session_id, "action": action}
    return vectors("subscriber")["template"] | given | fields


def announce(connection, *decisions, shadow=False):
    """Each is a dictionary, or the bytes of a record."""
    topic = connection.topics.shadow if shadow else connection.topics.control

    async def publish():
        await ensure_topics(connection)
        async with producer(connection) as client:
            for each in decisions:
                value = each if isinstance(each, bytes) else json.dumps(each).encode()
                await client.send_and_wait(topic, value)

    run(publish())

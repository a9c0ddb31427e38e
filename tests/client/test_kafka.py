import asyncio
import socket
import time
from contextlib import aclosing

import pytest
from aiokafka.admin import NewTopic

from loopwarden.client.connection import Connection
from loopwarden.client.control import follow
from loopwarden.client.kafka import (
    KafkaUnavailable,
    admin,
    producer,
    publish,
    read_range,
    wait_for_kafka,
)
from loopwarden.client.topics import Layout, ensure_topic, ensure_topics
from loopwarden.detectors import Warden
from loopwarden.schemas import LoopwardenError, encode
from loopwarden.schemas.events import Hold
from tests.support.kafka import looping, records


async def test_a_missing_broker_is_named_with_the_cause():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        connection = Connection(broker=f"127.0.0.1:{unused.getsockname()[1]}")
        with pytest.raises(KafkaUnavailable, match=f"{connection.broker}: connection refused"):
            await wait_for_kafka(connection, 0)


async def test_topics_can_be_created_by_several_at_once(connection):
    counts = await asyncio.gather(*(ensure_topics(connection, Layout(3)) for _ in range(3)))
    assert counts == [3, 3, 3]
    assert await ensure_topics(connection) == 3


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        (Layout(partitions=4), "has partitions 8; expected 4"),
        (Layout(replication=3), "has replication 1; expected 3"),
        (Layout(retention_hours=1), "has retention-hours 168; expected 1"),
    ],
)
async def test_a_topic_that_does_not_match_is_an_error(connection, layout, message):
    await ensure_topics(connection)
    with pytest.raises(LoopwardenError, match=f"{connection.topics.events} {message}"):
        await ensure_topics(connection, layout)


async def test_other_unfit_topics_are_errors(connection):
    compacted = NewTopic(connection.topics.events, 2, 1, None, {"cleanup.policy": "compact"})
    async with admin(connection) as client:
        await client.create_topics([compacted])
    with pytest.raises(LoopwardenError, match="policy compact; expected delete"):
        await ensure_topics(connection)
    with pytest.raises(LoopwardenError, match="has 2 partitions; expected 3"):
        await ensure_topic(connection, connection.topics.events, 3, {})
    with pytest.raises(LoopwardenError, match=r"cannot create the topic .*replication factor"):
        await ensure_topic(connection, f"{connection.prefix}.other", 1, {}, replication=3)


async def test_a_hold_reaches_every_partition(connection):
    await ensure_topics(connection, Layout(3))
    await publish(connection, [Hold(session_id="*", kind="pause")])
    assert sorted(r.partition for r in records(connection, connection.topics.events)) == [0, 1, 2]


async def test_a_range_is_cut_by_the_time_of_the_log(connection):
    await ensure_topics(connection)
    moments = []
    for name in "abc":
        await publish(connection, looping(name, 2))
        await asyncio.sleep(0.01)
        moments.append(time.time())

    async def keys(*times):
        batches = read_range(connection, connection.topics.events, *times)
        return sorted([record.key async for batch in batches for record in batch])

    assert await keys(moments[0], moments[1]) == [b"b", b"b"]
    assert await keys(moments[2]) == []
    assert len(await keys()) == 6


async def test_following_drops_duplicates_and_damaged_records(connection):
    warden = Warden()
    warn, stop = (d for call in looping("run") for d in warden.judge(call))
    await ensure_topics(connection)
    caught_up = asyncio.Event()
    async with (
        producer(connection) as client,
        aclosing(follow(connection, from_beginning=True, on_live=caught_up.set)) as received,
    ):
        await client.send_and_wait(connection.topics.control, encode(warn))
        old = await anext(received)
        for value in (b"not json", encode(warn), encode(stop)):
            await client.send_and_wait(connection.topics.control, value)
        new = await anext(received)
    assert [old.decision, new.decision] == [warn, stop]
    assert caught_up.is_set()

"""A broker that accepts connections and answers nothing. tests/cluster has three real ones."""

import asyncio
import inspect
import socket
from dataclasses import replace

import pytest
from aiokafka.client import AIOKafkaClient

from benchmarks.cluster import frozen
from loopwarden.client.connection import Connection
from loopwarden.client.failover import FailoverClient, silent_brokers
from loopwarden.client.kafka import consumer, producer
from loopwarden.client.metadata import metadata_request, topic_id
from loopwarden.client.topics import ensure_topics
from loopwarden.streams.broker import LocalBroker, free_port
from tests.support.kafka import eventually


@pytest.mark.parametrize(
    "name", ["bootstrap", "close", "send", "get_random_node", "_metadata_update", "_get_conn"]
)
def test_what_we_override_is_still_there(name):
    ours, theirs = (inspect.signature(vars(k)[name]) for k in (FailoverClient, AIOKafkaClient))
    assert [*ours.parameters] == [*theirs.parameters]


async def test_hung_addresses_do_not_keep_a_client_from_the_one_that_answers(connection):
    await ensure_topics(connection)
    with socket.create_server(("127.0.0.1", 0)) as hung:
        addresses = [f"127.0.0.1:{hung.getsockname()[1]}"] * 5 + [connection.broker]
        async with consumer(replace(connection, broker=",".join(addresses))) as client:
            events, control = connection.topics.events, connection.topics.control
            assert len({await topic_id(client, name) for name in (events, control, events)}) == 2
            assert await topic_id(client, f"{events}-missing") is None


def test_a_broker_without_topic_ids_is_asked_in_an_older_version():
    request = metadata_request(["events"]).prepare({3: (0, 9)})
    assert request.API_VERSION == 5
    assert request.to_object() == {"topics": ["events"], "allow_auto_topic_creation": False}


async def test_a_hung_broker_is_named_and_gets_the_record_once_it_wakes(tmp_path, caplog):
    with LocalBroker(free_port(), tmp_path) as broker:
        connection = Connection(broker=broker.address)
        await ensure_topics(connection)
        async with producer(connection) as client:
            await client.send_and_wait(connection.topics.control, b"first")
            with frozen(broker):
                second = await client.send(connection.topics.control, b"second")
                await asyncio.to_thread(eventually, lambda: broker.address in silent_brokers())
            assert (await second).offset == 1
            assert (await client.send_and_wait(connection.topics.control, b"third")).offset == 2
            assert broker.address not in silent_brokers()
    assert caplog.text.count(f"broker at {broker.address} does not answer") == 1

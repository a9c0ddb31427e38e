"""Three brokers, of which one crashes or hangs."""

import asyncio
import json
from contextlib import ExitStack

import pytest
from aiokafka.errors import NotCoordinatorForGroupError
from confluent_kafka import Producer

from benchmarks import chaos, worker_traffic
from benchmarks.cluster import frozen, local_cluster
from benchmarks.hung_broker import Deployment
from benchmarks.worker_rig import flags
from loopwarden.client.connection import Connection
from loopwarden.client.kafka import admin, consumer, partitions_of, producer
from loopwarden.client.topics import DEFAULT_PARTITIONS, Layout, ensure_topics
from loopwarden.schemas import encode
from loopwarden.streams.status import read_lag
from tests.support.kafka import decisions, eventually, looping, send
from tests.support.workers import Worker, drain


@pytest.mark.timeout(900)
def test_every_fault_once_loses_nothing():
    faults = chaos.faults_for(brokers=3)
    outcome = chaos.run(worker_traffic.invented(200), len(faults), seed=1, rate=100)
    assert set(outcome.faults) == set(faults)
    assert outcome.decisions > 100
    assert (outcome.lost, outcome.wrong) == ([], [])


def test_stops_take_every_route_while_a_broker_hangs(cli):
    with local_cluster() as cluster, ExitStack() as cleanup:
        deployment = Deployment(cluster, cleanup)
        connection = deployment.connection
        hung = cluster.leader(connection.topics.control)
        with frozen(hung):
            for _ in range(20):
                deployment.start_loops()
            eventually(lambda: {"Worker", "Gateway"} <= {*deployment.unhealthy()})
            eventually(deployment.all_stopped)
            eventually(lambda: not deployment.unhealthy())
            assert f"broker at {hung.address} does not answer" in deployment.worker.log()
            brokers = json.loads(cli("status", "--json", *flags(connection)).stdout)["brokers"]
            assert brokers["down"] == [cluster.brokers.index(hung) + 1]
            assert len(brokers["up"]) == 2 and brokers["under_replicated"] > 0
            assert "is down" in cli("status", *flags(connection)).stdout


async def test_new_clients_avoid_a_crashed_broker_that_kafka_still_lists():
    with local_cluster({"broker.session.timeout.ms": 120_000}) as cluster:
        connection = Connection(broker=cluster.address)
        await ensure_topics(connection)
        cluster.brokers[1].kill()
        assert [await ensure_topics(connection) for _ in range(10)] == [DEFAULT_PARTITIONS] * 10
        assert len(cluster.metadata().brokers) == 3


async def test_a_broker_that_is_not_the_coordinator_does_not_pass_for_no_offsets():
    with local_cluster() as cluster:
        connection = Connection(broker=cluster.address)
        await ensure_topics(connection)
        await read_lag(connection)  # waits for the group to have a coordinator
        group = connection.topics.worker_group
        async with admin(connection) as client:
            other = await client.find_coordinator(group) % 3 + 1
            with pytest.raises(NotCoordinatorForGroupError):
                await client.list_consumer_group_offsets(group, other)


async def test_clients_do_not_go_back_to_a_leader_that_has_been_replaced():
    with local_cluster() as cluster:
        connection = Connection(broker=cluster.address)
        await ensure_topics(connection, Layout(partitions=1))
        topic = connection.topics.events
        replaced = cluster.leader(topic)
        async with (
            producer(connection) as writer,
            consumer(connection, auto_offset_reset="none") as reader,
        ):
            reader.seek(*await partitions_of(reader, topic), 0)
            await writer.send_and_wait(topic, b"before")
            assert (await reader.getone()).value == b"before"
            with ExitStack() as others_hang:
                with frozen(replaced):
                    for _ in range(2):  # the first may also reach the old leader, when it wakes
                        await writer.send_and_wait(topic, b"to the new leader")
                        assert (await reader.getone()).value == b"to the new leader"
                    for broker in {*cluster.brokers} - {replaced}:
                        others_hang.enter_context(frozen(broker))
                # Only the old leader answers now, and nobody can tell it that it was replaced.
                written = await writer.send(topic, b"after")
                read = asyncio.create_task(reader.getone())
                await asyncio.sleep(15)
            assert (await written).offset == 3
            assert (await read).value == b"after"


async def test_a_session_does_not_expire_while_its_events_wait_for_a_copy(spawn, tmp_path):
    (policy := tmp_path / "policy.toml").write_text("idle_seconds = 8")
    with local_cluster({"broker.session.timeout.ms": 120_000}) as cluster:
        connection = Connection(broker=cluster.address)
        await ensure_topics(connection, Layout(partitions=1))
        Worker(spawn, *flags(connection), "--policy", policy, "--no-totals").ready()
        async with admin(connection) as client:
            coordinator = await client.find_coordinator(connection.topics.worker_group)
        leader = cluster.leader(connection.topics.events)
        follower, *_ = {*cluster.brokers} - {leader, cluster.brokers[coordinator - 1]}
        sender = Producer({"bootstrap.servers": leader.address, "log_level": 0})
        calls = looping("run")
        send(connection, calls[:2])
        drain(connection)
        with frozen(follower):
            for call in calls[2:]:
                sender.produce(connection.topics.events, encode(call), "run")
            await asyncio.sleep(18)  # the leader has stamped them, and lets nobody read them yet
        assert sender.flush(60) == 0
        drain(connection)
        assert [each.action for each in decisions(connection)] == ["warn", "stop"]

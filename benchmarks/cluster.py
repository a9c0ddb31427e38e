"""Several real Apache Kafka nodes on loopback, each a broker and a controller."""

import os
import signal
import tempfile
import uuid
from collections.abc import Generator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient, ClusterMetadata

from benchmarks.worker_rig import wait_until
from loopwarden.streams.broker import HOST, LocalBroker, free_port


class Cluster:
    """Kafka's timeouts are its defaults. The broker with the id N is `brokers[N - 1]`."""

    def __init__(self, folder: Path, settings: Mapping[str, object], nodes: int) -> None:
        free = set[int]()
        while len(free) < 2 * nodes:
            free.add(free_port())
        ports = {node: (free.pop(), free.pop()) for node in range(1, nodes + 1)}
        voters = ",".join(f"{node}@{HOST}:{control}" for node, (_, control) in ports.items())
        cluster_id = uuid.uuid4()
        self.brokers = [
            LocalBroker(
                port,
                folder / str(node),
                {
                    "node.id": node,
                    "controller.quorum.voters": voters,
                    "listeners": f"PLAINTEXT://{HOST}:{port},CONTROLLER://{HOST}:{control}",
                    "offsets.topic.num.partitions": nodes,
                    "offsets.topic.replication.factor": nodes,
                    "leader.imbalance.check.interval.seconds": 10,  # so each broker leads again
                    **settings,
                },
                cluster_id=cluster_id,
            )
            for node, (port, control) in ports.items()
        ]

    @property
    def address(self) -> str:
        return ",".join(broker.address for broker in self.brokers)

    def start(self) -> None:
        with ThreadPoolExecutor() as threads:  # none is ready until most have started
            list(threads.map(LocalBroker.start, self.brokers))
        self.wait_until_whole()

    def kill(self) -> None:
        for broker in self.brokers:
            broker.kill()

    def metadata(self) -> ClusterMetadata:
        client = AdminClient({"bootstrap.servers": self.address, "log_level": 0})
        return client.list_topics(timeout=10)

    def leader(self, topic: str, partition: int = 0) -> LocalBroker:
        return self.brokers[self.metadata().topics[topic].partitions[partition].leader - 1]

    def wait_until_whole(self) -> None:
        wait_until(self._is_whole, "every replica to be in sync")

    def _is_whole(self) -> bool:
        try:
            found = self.metadata()
        except KafkaException:
            return False
        partitions = [each for topic in found.topics.values() for each in topic.partitions.values()]
        in_sync = all(len(each.isrs) == len(each.replicas) for each in partitions)
        return in_sync and len(found.brokers) == len(self.brokers)


@contextmanager
def local_cluster(
    settings: Mapping[str, object] | None = None, nodes: int = 3
) -> Generator[Cluster]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        cluster = Cluster(Path(folder), settings or {}, nodes)
        cleanup.callback(cluster.kill)
        cluster.start()
        yield cluster


@contextmanager
def frozen(broker: LocalBroker) -> Generator[None]:
    """The broker hangs: the system still accepts connections for it, and nothing is answered."""
    assert broker.pid
    os.kill(broker.pid, signal.SIGSTOP)
    try:
        # Until one of its threads has taken the signal, the others go on answering.
        process = psutil.Process(broker.pid)
        wait_until(lambda: process.status() == psutil.STATUS_STOPPED, "the broker to freeze", 60)
        yield
    finally:
        os.kill(broker.pid, signal.SIGCONT)

"""Loopwarden's services as an outside program sees them: a command, a port and Kafka topics."""

import json
import socket
import time
from http.client import HTTPConnection

from confluent_kafka import Consumer, TopicPartition
from prometheus_client.parser import text_string_to_metric_families


def wait_for(condition, seconds=60):
    """Whether `condition` became true in time."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.2)
    return True


class Service:
    def __init__(self, spawn, command, *options):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.process = spawn(command, "--port", self.port, *options)
        self._health = "/healthz" if command == "gateway" else "/readyz"

    def request(self, method, path, body=None):
        """The status and the body. The body of an event stream is not read."""
        link = HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            link.request(method, path, body, {"Content-Type": "application/json"})
            response = link.getresponse()
            endless = response.headers["Content-Type"] == "text/event-stream"
            return response.status, b"" if endless else response.read()
        finally:
            link.close()

    def wait_until_ready(self):
        def ready():
            assert self.process.poll() is None, self.process.err()
            try:
                return self.request("GET", self._health)[0] == 200
            except ConnectionError:
                return False

        assert wait_for(ready, 120), self.process.err()

    def get(self, path):
        status, body = self.request("GET", path)
        assert status == 200, body
        return json.loads(body)

    def samples(self):
        families = text_string_to_metric_families(self.request("GET", "/metrics")[1].decode())
        return [sample for family in families for sample in family.samples]


class Topics:
    """The topics and groups of one prefix, by the part of their name that follows it."""

    def __init__(self, connection):
        self.settings = {"bootstrap.servers": connection.broker}
        self.prefix = f"{connection.prefix}."
        self._reader = self.consumer("test-reader")

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._reader.close()

    def consumer(self, group):
        ours = {"group.id": self.prefix + group, "enable.auto.commit": False}
        return Consumer(self.settings | ours | {"fetch.wait.max.ms": 20})

    def names(self):
        every = self._reader.list_topics(timeout=30).topics
        return sorted(n.removeprefix(self.prefix) for n in every if n.startswith(self.prefix))

    def ends(self, topic):
        """The end offset of each partition."""
        name = self.prefix + topic
        count = len(self._reader.list_topics(timeout=30).topics[name].partitions)
        partitions = [TopicPartition(name, number) for number in range(count)]
        return [self._reader.get_watermark_offsets(each, timeout=30)[1] for each in partitions]

    def records(self, topic):
        """All that is in the topic now, one partition after another."""
        found = []
        for partition, end in enumerate(self.ends(topic)):
            self._reader.assign([TopicPartition(self.prefix + topic, partition, 0)])
            for _ in range(end):
                record = self._reader.poll(30)
                assert record is not None and not record.error(), f"cannot read {topic}"
                found.append(record)
        self._reader.unassign()
        return found

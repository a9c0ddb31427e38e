"""Workers as processes, and their topics as another Kafka client sees them."""

import json
from http.client import HTTPConnection

from confluent_kafka import Producer
from prometheus_client.parser import text_string_to_metric_families

from loopwarden.client.topics import ensure_topics
from loopwarden.streams.broker import free_port
from loopwarden.streams.status import read_lag
from tests.support.kafka import eventually, records, run


class Worker:
    def __init__(self, spawn, *options, **settings):
        self.port = free_port()
        quick = ("--checkpoint-seconds", 0.5, "--port", self.port)
        self.process = spawn("worker", *quick, *options, **settings)

    def get(self, path):
        """The status and the text; 0 if the worker is not listening yet."""
        assert self.process.poll() is None, self.process.err()
        client = HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            client.request("GET", path)
            response = client.getresponse()
            return response.status, response.read().decode()
        except ConnectionRefusedError:
            return 0, ""
        finally:
            client.close()

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == f"loopwarden_{name}" and labels.items() <= sample.labels.items()
        )

    def logged(self, message):
        lines = (json.loads(line) for line in self.process.err().splitlines())
        return [line for line in lines if message in line["message"]]

    def ready(self):
        eventually(lambda: self.get("/readyz")[0] == 200)
        return self

    def last_words(self):
        """Wait for it to fail, and return why it did."""
        assert self.process.wait(90) == 1
        assert "Traceback" not in self.process.err()
        return self.process.err().splitlines()[-1]


def foreign_producer(connection, **settings):
    """librdkafka, whose default partitioner is not ours."""
    run(ensure_topics(connection))
    usual = {"bootstrap.servers": connection.broker, "message.max.bytes": 2**25}
    return Producer(usual | {name.replace("_", "."): value for name, value in settings.items()})


def produce(connection, pairs, **settings):
    """Write keys and values to the events topic, exactly as given."""
    producer, errors = foreign_producer(connection, enable_idempotence=True, **settings), []
    for key, value in pairs:
        producer.produce(
            connection.topics.events, value, key, on_delivery=lambda e, _: errors.append(e)
        )
    assert producer.flush(60) == 0 and not any(errors), errors


def drain(connection, seconds=120):
    """Wait until everything has been judged and committed."""
    eventually(lambda: not any(each.lag for each in run(read_lag(connection))), seconds)


def published(connection):
    """The distinct records of the control topic, as text."""
    return {record.value.decode() for record in records(connection, connection.topics.control)}


def dead_letters(connection):
    found = records(connection, connection.topics.dead_letter)
    return [json.loads(record.value) for record in found]


def replayed(cli, *arguments):
    done = cli("replay", "--json", *arguments)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.split("\n")) - {""}

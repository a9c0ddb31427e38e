"""What test_upgrade.py shares with record_upgrade.py, so that both run a release in the same way.

Workers and the fleet app forget sessions as time passes, and holds lapse. So that a recording
does not age, its events are dated in the year 2096, and the events topic is set to keep the
producer's timestamps (CreateTime). The log's time is then the same in every run.
"""

import json
from base64 import b64decode, b64encode

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from tests.released.services import Service, wait_for


def as_json(topic, record):
    """A Kafka record as a line of a recording. Only the timestamps of events have a meaning."""
    line = {"topic": topic, "partition": record.partition()}
    if topic == "events":
        line["timestamp"] = record.timestamp()[1]
    if (key := record.key()) is not None:
        line["key"] = key.decode()
    if (value := record.value()) is not None and value.startswith(b"{"):
        line["text"] = value.decode()
    elif value is not None:
        line["base64"] = b64encode(value).decode()
    return line


def create(topics, layouts):
    admin = AdminClient(topics.settings)
    new = [
        NewTopic(topics.prefix + name, layout["partitions"], config=layout["config"])
        for name, layout in layouts.items()
    ]
    for created in admin.create_topics(new).values():
        created.result(60)
    assert wait_for(lambda: layouts.keys() <= set(topics.names()))


def write(topics, lines):
    settings = {"enable.idempotence": True, "partitioner": "murmur2_random"}
    producer, errors = Producer(topics.settings | settings), []
    for line in lines:
        producer.produce(
            topics.prefix + line["topic"],
            b64decode(line["base64"]) if "base64" in line else line.get("text"),
            line.get("key"),
            partition=line.get("partition", -1),
            timestamp=line.get("timestamp", 0),
            on_delivery=lambda error, _: errors.append(error),
        )
    assert producer.flush(60) == 0 and not any(errors), errors


def start(spawn, folder):
    """A worker and a fleet app, once both are ready."""
    worker = Service(spawn, "worker", "--policy", folder / "policy.toml")
    fleet = Service(spawn, "fleet", "--outage-sessions", 3, "--outage-seconds", 3600)
    worker.wait_until_ready()
    fleet.wait_until_ready()
    return worker, fleet


def send_second_half(topics, fleet, lines):
    """It begins under a pause. The rest waits until the fleet app knows that the pause is over.

    Otherwise it would depend on timing whether the children of a stopped parent are stopped.
    """
    holds = [n for n, line in enumerate(lines) if json.loads(line["text"]).get("kind") == "pause"]
    write(topics, lines[: holds[-1] + 1])
    assert wait_for(lambda: not fleet.get("/api/overview")["holds"]["paused"])
    write(topics, lines[holds[-1] + 1 :])


def decisions(topics, skip):
    """The decisions of each session, as text, but for the first `skip[topic]` of each topic."""
    found = {}
    for topic in ("control", "shadow"):
        for record in topics.records(topic)[skip[topic] :]:
            line = f"{topic} {record.value().decode()}"
            found.setdefault(record.key().decode(), []).append(line)
    return dict(sorted(found.items()))


def fleet_view(fleet):
    """What the fleet app shows, as far as that does not depend on when it is asked."""
    sessions = {each["session_id"]: each for each in fleet.get("/api/search")["sessions"]}
    for session in sessions.values():
        if session["strategy"] == "parent_stopped" or session["session_id"] == "parent":
            # The fleet app stamps the events that stop these with the real time.
            del session["since"], session["last_at"]
    holds = fleet.get("/api/overview")["holds"]
    return {
        "sessions": dict(sorted(sessions.items())),
        "minutes": {
            f"{each['minute']} {each['agent']} {each['tool']}": each
            for each in fleet.get("/api/minutes")
        },
        "paused": holds["paused"],
        "outages": {each["tool"]: [each["since"], each["error"]] for each in holds["outages"]},
    }

"""A worker and a fleet app carry on from what an earlier release left in Kafka.

Each format-N folder was recorded by record_upgrade.py; format-1 with release 0.1.0 (d6b73d0).

    policy.toml         The worker's policy
    kafka.json          The topics' settings and the groups' offsets, half-way through the sessions
    records.jsonl       Every record of every topic at that point
    second-half.jsonl   The events that follow
    decisions.json      What that release decided for them, after a restart
    fleet.json          What its fleet app showed after the restart, and at the end
"""

import json
import re
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from loopwarden.detectors import Warden
from loopwarden.schemas import decode_event, encode, load_policy
from tests.released import upgrade
from tests.released.services import Topics, wait_for

FOLDERS = sorted(Path(__file__).parent.glob("format-*"))
each_recording = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def read(path):
    text = path.read_text()
    return [*map(json.loads, text.splitlines())] if path.suffix == ".jsonl" else json.loads(text)


def restore(topics, kafka, records):
    """Put Kafka in the state that was recorded."""
    upgrade.create(topics, kafka["topics"])
    upgrade.write(topics, records)
    offsets = {
        group: [
            TopicPartition(topics.prefix + topic, partition, offset)
            for topic, each in by_topic.items()
            for partition, offset in enumerate(each)
        ]
        for group, by_topic in kafka["committed"].items()
    }
    for group, positions in offsets.items():
        with closing(topics.consumer(group)) as consumer:
            consumer.commit(offsets=positions, asynchronous=False)
    # As retention would, so that the fleet app cannot add up its totals from the reports again.
    admin = AdminClient(topics.settings)
    for deleted in admin.delete_records(offsets["fleet"]).values():
        deleted.result(60)


def without_new_fields(view, recorded):
    """A later release may show more about each session and each minute."""
    for part in ("sessions", "minutes"):
        for name in view[part].keys() & recorded[part].keys():
            view[part][name] = {key: view[part][name].get(key) for key in recorded[part][name]}
    return view


def with_corrections_undone(view):
    """Release 0.1.0 summed a session's runs, and still called it killed after a pardon."""
    for session in view["sessions"].values():
        session |= session["all_runs"]
        session["state"] = session["state"].replace("pardoned", "stopped")
    return view


def as_released(decisions):
    """Without `run_id`, which is new. The fleet app sends it too, which changes the parent's id."""
    return {
        session_id: [
            re.sub(r'"id":"\w+",', "", line) if session_id == "parent" else line
            for line in (re.sub(r',"run_id":"[^"]*"', "", line) for line in lines)
        ]
        for session_id, lines in decisions.items()
    }


def assert_becomes(look, expected):
    wait_for(lambda: look() == expected, 30)
    assert look() == expected


@each_recording
def test_the_services_carry_on_from_the_stored_state(folder, connection, spawn):
    records, shown = read(folder / "records.jsonl"), read(folder / "fleet.json")
    recorded = Counter(line["topic"] for line in records)

    def assert_fleet_shows(expected):
        def look():
            return without_new_fields(with_corrections_undone(upgrade.fleet_view(fleet)), expected)

        assert_becomes(look, expected)

    def events_skipped():
        (count,) = (s.value for s in worker.samples() if s.name == "loopwarden_events_total")
        return sum(topics.ends("events")) - count

    with Topics(connection) as topics:
        restore(topics, read(folder / "kafka.json"), records)
        worker, fleet = upgrade.start(spawn, folder)
        assert_fleet_shows(shown["restored"])

        upgrade.send_second_half(topics, fleet, read(folder / "second-half.jsonl"))
        expected = as_released(read(folder / "decisions.json"))
        assert_becomes(lambda: as_released(upgrade.decisions(topics, skip=recorded)), expected)
        assert_fleet_shows(shown["final"])

        # The worker read none of the first half, so what it knew of that came from its state.
        assert wait_for(lambda: events_skipped() == recorded["events"], 30), events_skipped()

        assert (fleet.process.stop(), worker.process.stop()) == (0, 0)
        assert as_released(upgrade.decisions(topics, skip=recorded)) == expected
        assert sum(topics.ends("dead-letter")) == recorded["dead-letter"]


@each_recording
def test_without_the_stored_state_every_session_would_be_decided_otherwise(folder):
    warden, afresh = Warden(load_policy(folder / "policy.toml")), defaultdict(list)
    for line in read(folder / "second-half.jsonl"):
        for decision in warden.judge(decode_event(line["text"].encode()), line["timestamp"] / 1000):
            topic = "shadow" if decision.shadow else "control"
            afresh[decision.session_id].append(f"{topic} {encode(decision).decode()}")
    expected, afresh = as_released(read(folder / "decisions.json")), as_released(afresh)
    assert afresh["pardoned"] and "pardoned" not in expected
    assert [session for session in expected if afresh.get(session) == expected[session]] == []

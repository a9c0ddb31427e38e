"""Whatever is written to the events topic, the stream goes on."""

import json
import os
from base64 import b64decode

from loopwarden.client.topics import Layout, ensure_topics
from loopwarden.schemas import encode
from loopwarden.schemas.wire import MAX_EVENT_BYTES
from tests.support.kafka import decisions, eventually, looping, records, run, send
from tests.support.workers import (
    Worker,
    dead_letters,
    drain,
    foreign_producer,
    produce,
    published,
    replayed,
)

OURS = {"partitioner": "murmur2_random"}


def run_at_start(code, folder):
    """The environment in which Python runs this code before the worker's own."""
    (folder / "sitecustomize.py").write_text(code)
    path = filter(None, [str(folder), os.environ.get("PYTHONPATH")])
    return {"PYTHONPATH": os.pathsep.join(path)}


def call(more):
    return b'{"session_id": "run", "tool": "bash", %s}' % more


BAD = [
    (b'{"session_id": "run", "to', "not valid JSON"),
    (b"\xff\xfe\x00binary", "not valid JSON"),
    (b"[1, 2]", "expected a JSON object"),
    (b'{"tool": "bash"}', "session_id"),
    (b'{"session_id": "run", "tool": 7}', "$.tool"),
    (b'{"session_id": "%s", "tool": "bash"}' % (b"x" * 100_000), "$.session_id"),
    (call(b'"type": "nonsense"'), "unknown `type`"),
    (call(b'"v": 2'), "$.v"),
    (call(b'"cost_usd": NaN'), "not valid JSON"),
    (call(b'"output": "\\ud800"'), "surrogate"),
    (call(b'"args": ' + b"[" * 400 + b"]" * 400), "levels"),
    (call(b'"args": ' + b"[" * 100_000 + b"]" * 100_000), "not valid JSON"),
    (call(b'"output": "%s"' % (b"\x01" * MAX_EVENT_BYTES)), "the limit is"),
    (call(b'"ts": 1e300'), "ts"),
    (call(b'"ts": -1'), "ts"),
    (call(b'"ts": "yesterday"'), "ts"),
    (b'{"session_id":"run","type":"session_start","contract":{"schema":{"type":1}}}', "schema"),
    (b"", "no value"),
    (None, "no value"),
]


def pairs(events):
    return [(event.session_id, encode(event)) for event in events]


def actions(connection, session_id):
    return [each.action for each in decisions(connection) if each.session_id == session_id]


def test_bad_input_goes_to_the_dead_letter_topic_with_its_reason(spawn, cli, connection):
    good = pairs(looping("run"))
    produce(connection, [*good[:2], *(("run", value) for value, _ in BAD), *good[2:]], **OURS)
    worker = Worker(spawn)
    drain(connection)
    assert actions(connection, "run") == ["warn", "stop"]
    letters = dead_letters(connection)
    assert [letter["origin"]["offset"] for letter in letters] == [*range(2, 2 + len(BAD))]
    for letter, (value, reason) in zip(letters, BAD, strict=True):
        assert reason in letter["reason"]
        kept = letter.get("value", "").encode() or b64decode(letter.get("value_base64", ""))
        assert (value or b"").startswith(kept)
        assert letter.get("truncated", False) == (len(kept) < letter["size"])
    assert worker.metric("dead_letters_total") == len(BAD)
    assert replayed(cli, "--from-topic") == published(connection)


def test_a_decimal_point_and_milliseconds_are_judged(spawn, connection):
    loop = [call(b'"args": "ls", "seq": %d.0, "ts": 180000000%d000' % (n, n)) for n in range(5)]
    produce(connection, [("run", value) for value in loop], **OURS)
    Worker(spawn)
    drain(connection)
    assert [(each.seq, each.ts) for each in decisions(connection)][-1] == (4, 1_800_000_004)


def test_the_largest_event_is_judged(spawn, connection):
    send(connection, looping("run", output="x" * (MAX_EVENT_BYTES - 200)))
    Worker(spawn)
    eventually(lambda: actions(connection, "run") == ["warn", "stop"])


FAULTY_DETECTOR = """
import importlib

core = importlib.import_module("loopwarden.detectors.handlers")
assess = core.assess

def faulty(memory, call, *rest):
    while call.event.tool == "spin":
        pass
    return 1 / 0 if call.event.tool == "raise" else assess(memory, call, *rest)

core.assess = faulty
"""


def test_an_event_that_makes_a_detector_raise_or_spin(spawn, connection, tmp_path):
    env = run_at_start(FAULTY_DETECTOR, tmp_path)
    faulty = [{"session_id": "run", "tool": tool} for tool in ("raise", "spin")]
    send(connection, [*faulty, *looping("run")])
    Worker(spawn, "--session-timeout", 60, env=env)
    drain(connection)
    assert actions(connection, "run") == ["warn", "stop"]
    raised, spun = (letter["reason"] for letter in dead_letters(connection))
    assert "ZeroDivisionError" in raised and "gave up" in spun


SLOW_CONTRACT_CHECK = """
import importlib, time

schemas = importlib.import_module("loopwarden.detectors.contracts.json_schema")
matches = schemas._matches

def slow(pattern, text):
    until = time.process_time() + {"slow": 0.5, "endless": 1e9}.get(text, 0)
    while time.process_time() < until:
        sum(range(10_000))
    return matches(pattern, text)

schemas._matches = slow
"""


def test_a_verdict_depends_neither_on_the_batch_nor_on_the_time_limit(spawn, connection, tmp_path):
    """Together the slow checks take longer than the limit. The endless one gets no verdict."""
    env = run_at_start(SLOW_CONTRACT_CHECK, tmp_path)
    contract = {"schema": {"type": "string", "pattern": "."}}
    start = {"type": "session_start", "bounds": {"max_iterations": 1}, "contract": contract}
    outputs = {f"run-{n}": "slow" for n in range(10)} | {"endless": "endless"}
    run(ensure_topics(connection, Layout(partitions=1)))
    for session_id, output in outputs.items():
        events = [start, {"type": "checkpoint", "output": output}]
        send(connection, [event | {"session_id": session_id} for event in events])
    Worker(spawn, "--session-timeout", 60, env=env)
    drain(connection)
    assert [decision.strategy for decision in decisions(connection)] == ["contract_met"] * 10
    assert [letter["key"] for letter in dead_letters(connection)] == ["endless"]


def test_events_in_the_wrong_place_are_judged_once_as_one_session(spawn, cli, connection, tmp_path):
    elsewhere = [event for number in range(12) for event in looping(f"crc32-{number}")]
    miskeyed, unkeyed = looping("miskeyed"), looping("unkeyed")
    produce(connection, pairs(elsewhere))
    produce(connection, [("another key", encode(event)) for event in miskeyed])
    producer = foreign_producer(connection)
    for event in unkeyed:
        producer.produce(connection.topics.events, encode(event), partition=3)
    for partition in range(5):  # alike to the byte, and in no order
        same = {"session_id": "scattered", "tool": "ls", "args": "src", "output": "a.py"}
        producer.produce(connection.topics.events, json.dumps(same), partition=partition)
    producer.flush(60)
    Worker(spawn)
    eventually(lambda: len(decisions(connection)) >= 2 * 15)
    drain(connection)
    assert actions(connection, "scattered") == ["warn", "stop"]
    path = tmp_path / "events.jsonl"
    path.write_bytes(b"\n".join(map(encode, [*elsewhere, *miskeyed, *unkeyed])))
    assert {d for d in published(connection) if "scattered" not in d} == replayed(cli, path)
    assert replayed(cli, "--from-topic") == published(connection)
    copies = [r for r in records(connection, connection.topics.events) if r.key == b"scattered"]
    origins = sorted(json.loads(copy.value)["id"].rpartition(":")[0] for copy in copies)
    assert origins == [f"origin:{partition}" for partition in range(5)]


def test_compressed_batches(spawn, connection):
    codecs = ("gzip", "snappy", "lz4", "zstd")
    for codec in codecs:
        events = looping(codec, output="text that compresses well " * 100)
        produce(connection, pairs(events), compression_type=codec, linger_ms=100, **OURS)
    Worker(spawn)
    drain(connection)
    assert [actions(connection, codec) for codec in codecs] == [["warn", "stop"]] * 4


def test_only_committed_transactions_are_judged_and_their_markers_leave_no_lag(
    spawn, cli, connection
):
    producer = foreign_producer(connection, transactional_id=connection.prefix, **OURS)
    worker = Worker(spawn)
    producer.init_transactions(60)
    for name, end in (
        ("aborted", producer.abort_transaction),
        ("committed", producer.commit_transaction),
        ("aborted", producer.abort_transaction),
    ):
        producer.begin_transaction()
        for key, value in pairs(looping(name)):
            producer.produce(connection.topics.events, value, key)
        producer.flush(60)
        end(60)
    eventually(lambda: actions(connection, "committed") == ["warn", "stop"])
    drain(connection)
    assert actions(connection, "aborted") == []
    assert worker.metric("events_total") == 5
    assert replayed(cli, "--from-topic") == published(connection)

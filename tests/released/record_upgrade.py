"""Records what the installed release leaves in Kafka, and how it carries on from there.

    loopwarden broker --port 9092 &
    python -m tests.released.record_upgrade 127.0.0.1:9092 tests/released/format-2

The folder must hold a policy.toml like that of format-1. Never record an old folder again: its
value is that an earlier release wrote it. The sessions are invented.
"""

import json
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource

from loopwarden.client import Connection
from tests.released import upgrade
from tests.released.services import Topics
from tests.support.processes import Process, environment

MINUTE = 4_000_000_020  # the start of a minute in 2096
PARTITIONS = 2
EVENTS_CONFIG = {
    "message.timestamp.type": "CreateTime",
    "message.timestamp.after.max.ms": str(2**63 - 1),
}
SETTLE_SECONDS = 5  # for the worker and the fleet app to finish with what has been sent


def event(session_id, kind, /, **fields):
    return [{"session_id": session_id, "type": kind, **fields}]


def calls(session_id, seqs, **fields):
    same = {"agent": "coder", "tool": "bash", "args": {"command": "ls src"}, "output": "main.py"}
    return [{"session_id": session_id, "seq": n, "status": "ok"} | same | fields for n in seqs]


def hold(kind, **fields):
    return event("*", "hold", kind=kind, **fields)


def checkpoint(session_id, n, **fields):
    return event(session_id, "checkpoint", iteration=n, output={"draft": n}, ok=True, **fields)


def tests_run(seq, status, output):
    return calls("patterns", [seq], args={"command": "pytest -q"}, status=status, output=output)


def edit(seq, text):
    args = {"file_path": "app.py", "old_string": "pass", "new_string": text}
    return calls("patterns", [seq], tool="Edit", args=args, output=f"app.py now has {text}")


def near(seqs):
    """Calls that are alike but not the same."""
    query = "where is the quarterly report of the owl survey for the northern woods, try "
    args = {n: {"query": f"{query}{n}"} for n in seqs}
    fields = {"tool": "find", "status": "error", "output": "the index is locked"}
    return [call for n in seqs for call in calls("reworded", [n], args=args[n], **fields)]


SEARCH = {"tool": "search", "args": {"query": "owls"}, "status": "error", "output": "HTTP 503"}
PAY = {"tool": "pay", "args": {"sum": 5}, "status": "error", "output": "HTTP 502"}
CHILD = {"parent_session_id": "parent"}
FIRST_HALF = [
    *event("timed", "session_start", agent="timed", bounds={"max_seconds": 80}),
    *calls("warned", range(3), labels={"team": "red"}, cost_usd=0.25, tokens=100),
    *calls("recovering", range(3)),
    *calls("stopped", range(6)),
    *calls("lifted", range(5)),
    *calls("shadowed", range(3), agent="trial"),
    *near(range(3)),
    *calls("pardoned", range(5)),
    *event("pardoned", "pardon", reason="it polls on purpose"),
    *event("budget", "session_start", bounds={"max_cost_usd": 1.0}, checkpoints=True),
    *checkpoint("budget", 1, cost_usd=0.5),
    *event("contract", "session_start", contract={"metrics": ["score>=0.9"]}),
    *checkpoint("contract", 1, metrics={"score": 0.5}),
    *calls("killed", range(5)),
    *event("killed", "session_end", outcome="stopped"),
    *calls("finished", range(2)),
    *event("finished", "session_end", outcome="success"),
    *calls("duplicates", [0, 1, 1]),
    *event("parent", "session_start", bounds={"max_cost_usd": 1.0}),
    *calls("idle-child", [0], cost_usd=0.5, **CHILD),
    *calls("busy-child", [0], cost_usd=0.125, **CHILD),
    *(call for n in range(3) for call in calls(f"payer-{n}", [0], **PAY)),
    *hold("outage", tool="search", seconds=3600),
    *calls("in-outage", range(3), **SEARCH),
    *tests_run(0, "error", "1 failed"),
    *edit(1, "return 1"),
    *hold("pause"),
    *calls("paused", range(3)),
]
# Sent after the fleet app has stopped, so the next one has to read the worker's reports of it.
UNREPORTED = calls("unreported", range(2))
SECOND_HALF = [
    *calls("paused", range(3, 7)),
    *hold("pause", active=False),
    *calls("paused", [7]),
    *calls("warned", range(3, 5)),
    *calls("recovering", [3], args={"command": "cat main.py"}, output="import owls"),
    *calls("recovering", [4], args={"command": "cat owls.py"}, output="def hoot(): ..."),
    *calls("stopped", range(6, 8)),
    *event("lifted", "user_turn"),
    *calls("shadowed", range(3, 5), agent="trial"),
    *near(range(3, 9)),
    *calls("pardoned", range(5, 11)),
    *checkpoint("budget", 2, cost_usd=0.5),
    *event("budget", "resume", bounds={"max_cost_usd": 1.0}),
    *checkpoint("contract", 2, metrics={"score": 0.95}),
    *event("killed", "resume"),
    *calls("finished", range(3)),
    *calls("duplicates", [1, 2]),
    *calls("in-outage", range(3, 10), **SEARCH),
    *hold("outage", tool="search", active=False),
    *calls("in-outage", range(10, 14), **SEARCH),
    *tests_run(2, "ok", "1 passed"),
    *calls("unreported", [2]),
    *calls("busy-child", [1], args={"command": "make"}, output="built", cost_usd=0.5, **CHILD),
]


def timed(events, start, step):
    """Lines for the events topic. A hold goes to every partition."""
    lines = []
    for n, each in enumerate(events):
        line = {"topic": "events", "timestamp": round((MINUTE + start + n * step) * 1000)}
        line |= {"key": each["session_id"], "text": json.dumps(each, separators=(",", ":"))}
        is_hold = each.get("type") == "hold"
        lines += [line | {"partition": p} for p in range(PARTITIONS)] if is_hold else [line]
    return lines


def layout_of(topics, name):
    admin = AdminClient(topics.settings)
    (described,) = admin.describe_configs([ConfigResource("topic", topics.prefix + name)]).values()
    config = {key: each.value for key, each in described.result(30).items() if each.source == 1}
    return {"partitions": len(topics.ends(name)), "config": dict(sorted(config.items()))}


def committed(topics, group, topic):
    wanted = [TopicPartition(topics.prefix + topic, n) for n in range(len(topics.ends(topic)))]
    with closing(topics.consumer(group)) as consumer:
        return {topic: [each.offset for each in consumer.committed(wanted, 30)]}


def record(topics, spawn, folder):
    def save_lines(name, lines):
        (folder / name).write_text("".join(f"{json.dumps(line)}\n" for line in lines))

    def save(name, value):
        (folder / name).write_text(json.dumps(value, indent=1) + "\n")

    upgrade.create(topics, {"events": {"partitions": PARTITIONS, "config": EVENTS_CONFIG}})
    worker, fleet = upgrade.start(spawn, folder)
    # The first half crosses into the next minute, and the second half stays in that one.
    upgrade.write(topics, timed(FIRST_HALF, 30, 0.75))
    time.sleep(SETTLE_SECONDS)
    assert fleet.process.stop() == 0
    upgrade.write(topics, timed(UNREPORTED, 90, 0.25))
    time.sleep(SETTLE_SECONDS)
    assert worker.process.stop() == 0

    names = topics.names()
    save_lines("records.jsonl", [upgrade.as_json(n, r) for n in names for r in topics.records(n)])
    groups = {"worker": "events", "fleet": "totals"}
    offsets = {group: committed(topics, group, topic) for group, topic in groups.items()}
    save("kafka.json", {"topics": {n: layout_of(topics, n) for n in names}, "committed": offsets})
    published = {topic: sum(topics.ends(topic)) for topic in ("control", "shadow")}

    second_half = timed(SECOND_HALF, 91, 0.25) + timed(event("timed", "tick"), 115, 0)
    save_lines("second-half.jsonl", second_half)
    worker, fleet = upgrade.start(spawn, folder)
    time.sleep(SETTLE_SECONDS)
    restored = upgrade.fleet_view(fleet)
    upgrade.send_second_half(topics, fleet, second_half)
    time.sleep(SETTLE_SECONDS)
    save("decisions.json", upgrade.decisions(topics, published))
    save("fleet.json", {"restored": restored, "final": upgrade.fleet_view(fleet)})


def main(broker, folder):
    connection = Connection(broker=broker, prefix=f"record-{uuid4().hex[:12]}")
    with TemporaryDirectory() as logs, Topics(connection) as topics, ExitStack() as running:

        def spawn(*arguments):
            process = Process(arguments, Path(logs, uuid4().hex), env=environment(connection))
            running.callback(process.end)
            return process

        record(topics, spawn, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])

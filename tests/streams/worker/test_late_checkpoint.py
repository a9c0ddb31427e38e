"""A frozen worker wakes and saves a session that has since gone idle under its successor.

Lists stand in for Kafka, and every time is the log's.
"""

from collections import defaultdict
from types import SimpleNamespace

import pytest
from faust.types import TP
from msgspec.structs import replace

from loopwarden.client.connection import Connection
from loopwarden.history.replay import Replay
from loopwarden.schemas.bounds import Bounds
from loopwarden.schemas.events import Hold, SessionEnd, SessionStart, Tick, ToolCall
from loopwarden.schemas.policy import Policy
from loopwarden.schemas.wire import decode_event, encode
from loopwarden.streams.faust_adapter import App, Batch, Settings
from loopwarden.streams.worker.engine import WorkerEngine

SILENCE = Policy({"idle_seconds": 4, "defaults": {"silence": {"warn_seconds": 2}}})
TOPICS = Connection().topics
CHANGELOG = "group-sessions-changelog"
CALL = ToolCall(session_id="run", tool="ls", args="src", output="a.py")
TICK = Tick(session_id="run")

# A policy, what the frozen worker has judged, what only its successor has, and when a tick follows.
STORIES = {
    "escalated": (SILENCE, [(100, CALL), (102, TICK)], [(104, TICK)], 107.5),
    "escalated, then reset by a spare tick": (
        SILENCE,
        [(100, CALL), (102, TICK)],
        [(104, TICK), (105, TICK)],
        107.5,
    ),
    "escalated after a pause": (
        SILENCE,
        [(100, CALL), (104, Hold(session_id="*", kind="pause", seconds=0.5)), (104.2, TICK)],
        [(109.3, TICK)],
        112,
    ),
    "ended with no decision": (
        Policy({"idle_seconds": 4}),
        [(100, SessionStart(session_id="run", bounds=Bounds(max_seconds=60)))],
        [(100.5, SessionEnd(session_id="run"))],
        150,
    ),
}


class Kafka:
    def __init__(self):
        self.topics, self.committed = defaultdict(list), 0

    def send(self, topic, key, value, partition=None, headers=None, at=0):
        records = self.topics[topic]
        records.append(
            SimpleNamespace(offset=len(records), timestamp=round(at * 1000), key=key, value=value)
        )

    def add(self, events):
        for at, event in events:
            value = encode(replace(event, ts=at))  # so that each tick's decision has its own id
            self.send(TOPICS.events, event.session_id.encode(), value, at=at)

    def batch(self, topic, start):
        records = self.topics[topic]
        return Batch(TP(topic, 0), start, len(records), records[start:], 1)

    def published(self):
        return {record.value for record in self.topics[TOPICS.control]}

    def replayed(self, policy):
        replay = Replay(policy)
        return {
            encode(decision)
            for record in self.topics[TOPICS.events]
            for decision in replay.judge(decode_event(record.value), record.timestamp / 1000)
        }

    def rows(self):
        latest = {record.key: record.value for record in self.topics[CHANGELOG]}
        return [key for key, value in latest.items() if value and b"session/" in key]


class Worker:
    """Recovers from the changelog, and reads on from the committed offset."""

    def __init__(self, kafka, policy):
        app = App("group", Connection(), partitions=1, settings=Settings())
        app.outbox.send = kafka.send
        table = app.table_of_rows("sessions", window_seconds=1)
        table.apply_changelog_batch([SimpleNamespace(message=kafka.batch(CHANGELOG, 0))])
        table.take_over([0])
        self.kafka, self.offset = kafka, kafka.committed
        self.engine = WorkerEngine(policy, app, table, totals=False)
        self.engine.restore([0])

    def judge(self):
        batch = self.kafka.batch(TOPICS.events, self.offset)
        if batch.records:
            self.engine.judge(batch)
        self.offset = batch.end

    async def checkpoint(self, clock):
        await self.engine.save()
        self.kafka.committed = self.offset
        await self.engine.committed({0: clock})


@pytest.mark.parametrize("story", STORIES)
async def test_a_late_checkpoint_does_not_bring_a_session_back(story):
    policy, before, meanwhile, last = STORIES[story]
    kafka = Kafka()
    frozen = Worker(kafka, policy)
    kafka.add(before)
    frozen.judge()

    kafka.add(meanwhile)
    successor = Worker(kafka, policy)
    successor.judge()
    await successor.checkpoint(clock=meanwhile[-1][0])
    await Worker(kafka, policy).checkpoint(clock=last)  # this one knows only the saved row
    await frozen.engine.save()  # Kafka takes its rows, and refuses only its commit

    kafka.add([(last, TICK)])
    owner = Worker(kafka, policy)
    owner.judge()
    assert kafka.published() == kafka.replayed(policy)

    await owner.checkpoint(clock=40 * 24 * 3600)
    assert kafka.rows() == []

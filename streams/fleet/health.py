"""How the pipeline itself is doing: the workers' lag, and the events that they rejected."""

# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false

import asyncio
import time
from collections.abc import Callable, Mapping

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from ...client.connection import Connection
from ...client.kafka import OUTAGE_ERRORS, Record, admin, consumer, partitions_of
from ...client.retries import retry
from ..stats.reports import ReadPosition
from .dead_letters import shown
from .timeline import Json

LETTERS = 20
LOOK_SECONDS = 1.0
STALL_SECONDS = 15.0
_ANSWER_SECONDS = 5.0


class Health:
    """Keeps what it last saw, so the page never waits for Kafka."""

    def __init__(self, connection: Connection, progress: Callable[[], Mapping[int, ReadPosition]]):
        self._connection, self._progress = connection, progress
        self._letters: dict[tuple[int, int], Json] = {}
        self._waiting: dict[int, tuple[int, float]] = {}  # at which offset, and since when
        self.view: Json | None = None
        self.kafka_away = False

    async def run(self) -> None:
        await retry(self._watch, on=OUTAGE_ERRORS, pause=LOOK_SECONDS, on_error=self._note_outage)

    def _note_outage(self, _: Exception) -> None:
        self.kafka_away, self._waiting = True, {}

    async def _watch(self) -> None:
        connection = self._connection
        async with admin(connection) as groups, consumer(connection) as kafka:
            rejected = await partitions_of(kafka, connection.topics.dead_letter)
            kafka.pause(*rejected)
            while True:
                try:
                    async with asyncio.timeout(_ANSWER_SECONDS):
                        lag = await self._lag(kafka, groups)
                        self.view = lag | await self._dead_letters(kafka, rejected)
                    self.kafka_away = False
                except TimeoutError as error:
                    self._note_outage(error)
                await asyncio.sleep(LOOK_SECONDS)

    async def _lag(self, kafka: AIOKafkaConsumer, groups: AIOKafkaAdminClient) -> Json:
        """The lag behind each worker's reported or committed offset, whichever is further on.

        Reports are more frequent, but only a commit moves past transaction markers.
        """
        topics = self._connection.topics
        events = [TopicPartition(topics.events, number) for number in sorted(self._progress())]
        ends, starts = await kafka.end_offsets(events), await kafka.beginning_offsets(events)
        committed = await groups.list_consumer_group_offsets(topics.worker_group)
        now, progress = time.monotonic(), self._progress()
        lags, before, self._waiting = list[int](), self._waiting, {}
        for each in events:
            done = max(starts[each], committed[each].offset if each in committed else 0)
            if reported := progress.get(each.partition):
                done = max(done, reported.offset + 1)
            lags.append(max(ends[each] - done, 0))
            if lags[-1]:
                offset, since = before.get(each.partition, (done, now))
                self._waiting[each.partition] = done, since if offset == done else now
        stalled = any(now - since > STALL_SECONDS for _, since in self._waiting.values())
        return {"lag": sum(lags), "partitions": lags, "stalled": stalled}

    async def _dead_letters(self, kafka: AIOKafkaConsumer, rejected: list[TopicPartition]) -> Json:
        ends, starts = await kafka.end_offsets(rejected), await kafka.beginning_offsets(rejected)
        for each in rejected:
            first = max(starts[each], ends[each] - LETTERS, await kafka.position(each))
            if first < ends[each]:
                kafka.seek(each, first)
                kafka.resume(each)
                for record in (await kafka.getmany(timeout_ms=1000)).get(each, ()):
                    self._keep(record)
                kafka.pause(each)
        latest = sorted(self._letters.items(), key=lambda item: (item[1]["at"], item[0]))
        self._letters = dict(latest[-LETTERS:])
        return {
            "dead_letters": sum(ends[each] - starts[each] for each in rejected),
            "latest_dead_letters": [*reversed(self._letters.values())],
        }

    def _keep(self, record: Record) -> None:
        if letter := shown(record):
            brief = {name: letter[name] for name in ("at", "reason", "text")}
            self._letters[record.partition, record.offset] = brief

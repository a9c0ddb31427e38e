"""The bounded buffer between an agent and Kafka, and the thread that empties it."""

# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false

import asyncio
import logging
import sys
import threading
import time
from collections import Counter, deque
from dataclasses import dataclass
from typing import NamedTuple

import orjson
from aiokafka import AIOKafkaProducer

from ..detectors.state.duplicates import REMEMBERED
from ..schemas.errors import LoopwardenError
from ..schemas.events import Event
from ..schemas.text import printable
from ..schemas.wire import encode, event_from
from .background import Background
from .connection import Connection
from .kafka import STALL_SECONDS, KafkaUnavailable, producer, wait_for_kafka
from .pricing import Prices
from .retries import retry
from .routing import partition_of
from .scrub import Scrubber
from .snapshot import snapshot
from .topics import ensure_topics

log = logging.getLogger(__name__)

_BATCH_EVENTS, _BATCH_BYTES = 1000, 2**20
_TRIES = 3  # for an event that Kafka refuses although it is reachable
# The thread polls for events: waking it would cost the agent more than the rest of `emit` does.
_LINGER_SECONDS, _IDLE_LINGER_SECONDS, _IDLE_AFTER_SECONDS = 0.01, 0.1, 60.0
_WARN_EVERY_SECONDS = 60.0  # between two warnings of one kind


class Stats(NamedTuple):
    """What became of the events. Each is counted in exactly one field."""

    sent: int  # acknowledged by Kafka
    dropped: int  # for lack of room, refused by Kafka, or left at closing
    invalid: int
    pending: int


class _Waiting(NamedTuple):
    json: bytes
    output: str | None  # if it is not in the JSON
    size: int

    def event(self) -> Event:
        output = {} if self.output is None else orjson.loads(snapshot({"output": self.output}))
        return event_from(orjson.loads(self.json) | output)


@dataclass(slots=True)
class _Encoded:
    key: bytes
    value: bytes
    tries: int = 0


class EmitterOutbox:
    """When it is full the oldest events go, since the newest say what an agent is doing now."""

    def __init__(
        self,
        connection: Connection,
        scrubber: Scrubber,
        prices: Prices,
        max_events: int,
        max_bytes: int,
    ) -> None:
        self._connection, self._scrubber, self._prices = connection, scrubber, prices
        self._max_events, self._max_bytes = max_events, max_bytes
        self._lock = threading.RLock()  # a signal handler may emit
        self._waiting: deque[_Waiting] = deque()
        self._bytes = 0
        self._batch: list[_Encoded] = []
        self._accepted = self._sent = self._dropped = self._invalid = 0
        self._taken = self._settled = 0  # events out of the buffer; those sent or given up on
        self._warned_at: dict[str, float] = {}
        self._background: Background | None = None
        self._away = self._abandoned = self._closed = False

    @property
    def stats(self) -> Stats:
        with self._lock:
            done = (self._sent, self._dropped, self._invalid)
            return Stats(*done, self._accepted - sum(done))

    def put(self, json: bytes, output: str | None) -> bool:
        # A huge event is about to be clipped, and must not push out all the others first.
        size = min(len(json) + sys.getsizeof(output), self._max_bytes // 4)
        with self._lock:
            self._accepted += 1
            if self._closed:
                self._dropped += 1
                return False
            waiting = self._waiting
            self._bytes += size
            while waiting and (len(waiting) >= self._max_events or self._bytes > self._max_bytes):
                self._pop()
                self._dropped += 1
            waiting.append(_Waiting(json, output, size))
            if self._background is None:
                self._background = Background("loopwarden", self._run, outlives_executors=True)
                self._background.start()
        return True

    def reject(self, error: Exception) -> None:
        """Count what could not even be written as JSON."""
        with self._lock:
            self._accepted += 1
        self._note_invalid(error)

    def flush(self, timeout: float, *, wait_if_away: bool = True) -> bool:
        """Wait until every event put so far is sent or given up on. False if some are not."""
        with self._lock:
            target = self._taken + len(self._waiting)
        deadline = time.monotonic() + timeout
        while self._settled < target:
            if time.monotonic() >= deadline or self._closed or (self._away and not wait_if_away):
                return False
            time.sleep(0.002)
        return True

    def close(self, timeout: float, *, wait_if_away: bool) -> None:
        if self._closed:
            return
        self.flush(timeout, wait_if_away=wait_if_away)
        with self._lock:
            self._closed = True
            self._dropped += self.stats.pending
            self._waiting.clear()
        if self._dropped:
            log.warning("Loopwarden: %d events never reached Kafka", self._dropped)
        if self._background:
            self._background.stop(0.5)

    def abandon(self) -> None:
        """Nothing more will be put: end the thread once the rest is sent."""
        self._abandoned = True

    async def _run(self) -> None:
        # Any error is retried: whatever it is, the agent must go on.
        await retry(self._connect_and_send, on=Exception, pause=1, on_error=self._drop_connection)

    async def _connect_and_send(self) -> None:
        if not self._closed:
            await self._reach_kafka()
            await self._create_topics()
            async with producer(self._connection) as client:
                await self._empty_into(client)

    def _drop_connection(self, error: Exception) -> None:
        self._note_trouble(str(error) or "no answer")
        # Left alone, the old producer would send its batch again, out of order.
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()

    async def _reach_kafka(self) -> None:
        try:
            await wait_for_kafka(self._connection, None, self._note_away)
        except LoopwardenError:  # it refuses us
            self._away = True
            raise
        self._away = False

    async def _create_topics(self) -> None:
        try:
            await ensure_topics(self._connection)
        except KafkaUnavailable:
            raise
        except LoopwardenError as error:  # an agent may have the right to write, and no other
            log.info("Loopwarden: %s", error)

    async def _empty_into(self, client: AIOKafkaProducer) -> None:
        partitions = len(await client.partitions_for(self._connection.topics.events))
        busy_at, dropped = time.monotonic(), 0
        while self._batch or self._waiting or not self._abandoned:
            if self._batch or self._waiting:
                self._batch = self._batch or self._next_batch()
                await self._send_batch(client, partitions)
                busy_at = time.monotonic()
            if self._dropped > dropped:
                dropped = self._dropped
                self._warn("dropped", f"{dropped} events have been dropped")
            if not self._waiting:
                idle = time.monotonic() - busy_at > _IDLE_AFTER_SECONDS
                await asyncio.sleep(_IDLE_LINGER_SECONDS if idle else _LINGER_SECONDS)

    def _next_batch(self) -> list[_Encoded]:
        """A batch may be sent twice, so it holds no more of a session than a worker can dedupe."""
        batch, size, of_session = list[_Encoded](), 0, Counter[bytes]()
        while len(batch) < _BATCH_EVENTS and size < _BATCH_BYTES:
            with self._lock:
                if not self._waiting:
                    break
                waiting = self._pop()
            try:
                event = self._scrubber.event(self._prices.priced(waiting.event()))
                record = _Encoded(event.session_id.encode(), encode(event))
            except Exception as error:
                self._note_invalid(error)
                continue
            batch.append(record)
            size += len(record.value)
            of_session[record.key] += 1
            if of_session[record.key] == REMEMBERED:
                break
        return batch

    async def _send_batch(self, client: AIOKafkaProducer, partitions: int) -> None:
        topic, batch = self._connection.topics.events, self._batch
        acks: list[asyncio.Future[object]] = []
        try:
            async with asyncio.timeout(STALL_SECONDS):
                for record in batch:
                    record.tries += 1
                    partition = partition_of(record.key, partitions)
                    acks.append(await client.send(topic, record.value, record.key, partition))
                for ack in acks:
                    await ack
        finally:
            taken = [ack.done() and not ack.cancelled() and not ack.exception() for ack in acks]
            self._settle([r for i, r in enumerate(batch) if i >= len(taken) or not taken[i]])

    def _settle(self, failed: list[_Encoded]) -> None:
        again = [record for record in failed if record.tries < _TRIES]
        with self._lock:
            if not self._closed:
                self._sent += len(self._batch) - len(failed)
                self._dropped += len(failed) - len(again)
                self._batch = again
                self._settled = self._settled if again else self._taken

    def _pop(self) -> _Waiting:
        oldest = self._waiting.popleft()
        self._bytes -= oldest.size
        self._taken += 1
        return oldest

    def _note_invalid(self, error: Exception) -> None:
        with self._lock:
            self._invalid += 1
        self._warn("invalid", f"an event was not sent: {error}")

    def _note_away(self, cause: str) -> None:
        self._away = True
        self._note_trouble(cause)

    def _note_trouble(self, cause: str) -> None:
        self._warn("away", f"events are waiting for Kafka at {self._connection.broker}: {cause}")

    def _warn(self, kind: str, message: str) -> None:
        now = time.monotonic()
        if now - self._warned_at.get(kind, -_WARN_EVERY_SECONDS) >= _WARN_EVERY_SECONDS:
            self._warned_at[kind] = now
            log.warning("Loopwarden: %s", printable(message, 500))

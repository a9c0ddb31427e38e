"""The bounded buffer between an agent and the network, and the thread that empties it."""

import asyncio
import logging
import sys
import threading
import time
from collections import Counter, deque
from typing import NamedTuple

import orjson

from ..detectors.state.duplicates import REMEMBERED
from ..schemas.events import Event
from ..schemas.wire import encode, event_from
from .background import Background
from .connection import Connection
from .extras import has_extra
from .gateway_sender import GatewaySender
from .pricing import Prices
from .problems import ProblemLog
from .retries import retry
from .scrub import Scrubber
from .sender import Outgoing, Send, Sender
from .shutdown import close_at_shutdown
from .snapshot import snapshot

log = logging.getLogger(__name__)

_BATCH_EVENTS, _BATCH_BYTES = 1000, 2**20
_RETRY_SECONDS = 0.5
# The thread polls for events: waking it would cost the agent more than the rest of `emit` does.
_LINGER_SECONDS, _IDLE_LINGER_SECONDS, _IDLE_AFTER_SECONDS = 0.01, 0.1, 60.0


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
        fields = orjson.loads(self.json)
        if self.output is not None:
            fields |= orjson.loads(snapshot({"output": self.output}))
        return event_from(fields)


class Settings(NamedTuple):
    connection: Connection
    scrubber: Scrubber
    prices: Prices
    max_events: int
    max_bytes: int
    exit_timeout: float


class EmitterOutbox:
    """When it is full the oldest events go, since the newest say what an agent is doing now."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._sender = settings, _sender_for(settings.connection)
        self._max_events, self._max_bytes = settings.max_events, settings.max_bytes
        # What only the gateway's table can price is no cause for a warning here.
        self._warn_of_prices = settings.connection.url is None or has_extra("prices")
        self._lock = threading.RLock()  # a signal handler may emit
        self._progress = threading.Condition(self._lock)
        self._waiting: deque[_Waiting] = deque()
        self._bytes = 0
        self._batch: list[Outgoing] = []
        self._accepted = self._sent = self._dropped = self._invalid = 0
        self._taken = self._settled = 0  # events out of the buffer; those sent or given up on
        self._problems = ProblemLog(log)
        self._background: Background | None = None
        self._abandoned = self._closed = False

    @property
    def stats(self) -> Stats:
        with self._lock:
            done = (self._sent, self._dropped, self._invalid)
            return Stats(*done, self._accepted - sum(done))

    @property
    def closed(self) -> bool:
        return self._closed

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
        close_at_shutdown(self)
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
                hopeless = self._closed or (self._sender.away and not wait_if_away)
                if hopeless or time.monotonic() >= deadline:
                    return False
                # This frees the lock even for a signal handler that has interrupted `put`.
                self._progress.wait(_LINGER_SECONDS)
        return True

    def close(self, timeout: float | None, since: float | None = None) -> None:
        """With no `timeout`, wait as at exit. `since` is when the wait began, if not now."""
        seconds = self._settings.exit_timeout if timeout is None else timeout
        waited = time.monotonic() - since if since else 0.0
        self.flush(seconds - waited, wait_if_away=timeout is not None)
        with self._lock:
            if self._closed:
                return
            self._closed = True
            self._dropped += self.stats.pending
            self._waiting.clear()
        if self._dropped:
            place = self._settings.connection.place
            log.warning("Loopwarden: %d events never reached %s", self._dropped, place)
        if self._background:
            self._background.stop(0.5)

    def abandon(self) -> None:
        """Nothing more will be put: end the thread once the rest is sent."""
        self._abandoned = True

    async def _run(self) -> None:
        # Any error is retried: whatever it is, the agent must go on.
        await retry(
            self._connect_and_send,
            on=Exception,
            pause=_RETRY_SECONDS,
            on_error=self._drop_connection,
        )

    async def _connect_and_send(self) -> None:
        if not self._closed:
            async with self._sender.connected(self._note_trouble) as send:
                await self._empty_into(send)

    def _drop_connection(self, error: Exception) -> None:
        self._note_trouble(error)
        # Left alone, the old producer would send its batch again, out of order.
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()

    async def _empty_into(self, send: Send) -> None:
        busy_at, dropped = time.monotonic(), 0
        while not self._closed and (self._batch or self._waiting or not self._abandoned):
            if self._batch or self._waiting:
                self._batch = self._batch or self._next_batch()
                try:
                    await send(self._batch)
                finally:
                    self._settle()
                busy_at = time.monotonic()
            if self._dropped > dropped:
                dropped = self._dropped
                self._problems.report("dropped", f"{dropped} events have been dropped")
            if not self._waiting:
                idle = time.monotonic() - busy_at > _IDLE_AFTER_SECONDS
                await asyncio.sleep(_IDLE_LINGER_SECONDS if idle else _LINGER_SECONDS)

    def _next_batch(self) -> list[Outgoing]:
        """A batch may be sent twice, so it holds no more of a session than a worker can dedupe."""
        batch, size, of_session = list[Outgoing](), 0, Counter[bytes]()
        while len(batch) < _BATCH_EVENTS and size < _BATCH_BYTES:
            with self._lock:
                if not self._waiting:
                    break
                waiting = self._pop()
            try:
                record = self._encoded(waiting.event())
            except Exception as error:
                self._note_invalid(error)
                continue
            batch.append(record)
            size += len(record.value)
            of_session[record.key] += 1
            if of_session[record.key] == REMEMBERED:
                break
        return batch

    def _encoded(self, event: Event) -> Outgoing:
        priced = self._settings.prices.priced(event, warn=self._warn_of_prices)
        event = self._settings.scrubber.event(priced)
        return Outgoing(event.session_id.encode(), encode(event))

    def _settle(self) -> None:
        fates = Counter(record.fate for record in self._batch)
        for record in self._batch:
            if record.fate == "invalid":
                self._note_invalid(record.fault)
        with self._lock:
            if not self._closed:
                self._sent += fates["sent"]
                self._dropped += fates["dropped"]
                self._batch = [record for record in self._batch if record.fate is None]
                self._settled = self._settled if self._batch else self._taken
                self._progress.notify_all()

    def _pop(self) -> _Waiting:
        oldest = self._waiting.popleft()
        self._bytes -= oldest.size
        self._taken += 1
        return oldest

    def _note_invalid(self, cause: Exception | str) -> None:
        with self._lock:
            self._invalid += 1
        self._problems.report("invalid", f"an event was not sent: {cause}")

    def _note_trouble(self, cause: Exception | str) -> None:
        place = self._settings.connection.place
        self._problems.report_outage(f"events are waiting for {place}", cause)


def _sender_for(connection: Connection) -> Sender:
    if connection.url:
        return GatewaySender(connection)
    from .kafka_sender import KafkaSender  # its library is an extra

    return KafkaSender(connection)

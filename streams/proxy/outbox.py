"""What the proxy has for Kafka. No request waits for it."""

import asyncio
import logging
from collections import defaultdict, deque
from collections.abc import Callable

from ...client.kafka import KafkaUnavailable
from ..gateway.bodies import KAFKA_TIMEOUT
from ..gateway.publisher import EncodedEvent, Publisher
from ..web import Refusal

log = logging.getLogger(__name__)

_LINGER = 0.002  # seconds, in which the request is forwarded first
_RETRY_SECONDS = 0.2
_MOST_BYTES = 16 * 2**20  # kept while Kafka is away; the oldest go first


class Outbox:
    """A record is handed to Kafka's client once, so that none is sent twice."""

    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        self._added: list[tuple[Callable[[], EncodedEvent], str]] = []
        self._encoded, self._bytes = deque[tuple[EncodedEvent, str]](), 0
        self._due, self._sending = asyncio.Event(), asyncio.Lock()

    def add(self, encode: Callable[[], EncodedEvent], topic: str) -> None:
        self._added.append((encode, topic))
        self._due.set()

    async def run(self) -> None:
        while True:
            await self._due.wait()
            await asyncio.sleep(_RETRY_SECONDS if self._publisher.trouble else _LINGER)
            await self.flush()

    async def flush(self) -> None:
        async with self._sending:
            self._encode()
            if self._publisher.trouble:
                return
            self._due.clear()
            by_topic = defaultdict[str, list[EncodedEvent]](list)
            for record, topic in self._encoded:
                by_topic[topic].append(record)
            self._encoded.clear()
            self._bytes = 0
            await asyncio.gather(*(self._send(by_topic[topic], topic) for topic in by_topic))

    def _encode(self) -> None:
        added, self._added = self._added, []
        for encode, topic in added:
            try:
                self._encoded.append((record := encode(), topic))
                self._bytes += len(record[1])
            except Exception as error:
                log.warning("An event cannot be encoded", extra={"why": type(error).__name__})
        while self._bytes > _MOST_BYTES:
            self._bytes -= len(self._encoded.popleft()[0][1])
            log.warning("An event is lost: Kafka has been away for too long")

    async def _send(self, records: list[EncodedEvent], topic: str) -> None:
        try:
            await self._publisher.publish(records, KAFKA_TIMEOUT, topic)
        except (KafkaUnavailable, Refusal) as error:
            log.warning("Events may be lost", extra={"count": len(records), "why": str(error)})

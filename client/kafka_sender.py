"""Sends an emitter's events to Kafka."""

# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager
from functools import partial

from aiokafka import AIOKafkaProducer

from ..schemas.errors import LoopwardenError
from .connection import Connection
from .kafka import STALL_SECONDS, KafkaUnavailable, producer, wait_for_kafka
from .routing import partition_of
from .sender import Outgoing, Send
from .topics import ensure_topics

log = logging.getLogger(__name__)

_TRIES = 3  # for an event that Kafka refuses although it is reachable


class KafkaSender:
    def __init__(self, connection: Connection) -> None:
        self.away = False
        self._connection = connection

    @asynccontextmanager
    async def connected(self, on_wait: Callable[[str], None]) -> AsyncGenerator[Send]:
        await self._reach_kafka(on_wait)
        await self._create_topics()
        async with producer(self._connection) as client:
            partitions = len(await client.partitions_for(self._connection.topics.events))
            yield partial(self._send, client, partitions)

    async def _reach_kafka(self, on_wait: Callable[[str], None]) -> None:
        def note_away(cause: str) -> None:
            self.away = True
            on_wait(cause)

        try:
            await wait_for_kafka(self._connection, None, note_away)
        except LoopwardenError:  # it refuses us
            self.away = True
            raise
        self.away = False

    async def _create_topics(self) -> None:
        try:
            await ensure_topics(self._connection)
        except KafkaUnavailable:
            raise
        except LoopwardenError as error:  # an agent may have the right to write, and no other
            log.info("Loopwarden: %s", error)

    async def _send(self, client: AIOKafkaProducer, partitions: int, batch: list[Outgoing]) -> None:
        topic = self._connection.topics.events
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
            for index, record in enumerate(batch):
                if index < len(taken) and taken[index]:
                    record.fate = "sent"
                elif record.tries >= _TRIES:
                    record.fate = "dropped"

"""Lets a producer work within a topic's max.message.bytes, without having to know it.

Left alone, aiokafka fails every record of a batch that Kafka finds too large. It also counts the
batch's sequence numbers as used, so that Kafka refuses all that follows. Here such a batch is sent
again in its place: in halves; then, as a single record, compressed; and then as whatever smaller
values its sender has for it. Only a record that has none fails, and it fails alone.
"""

# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false, reportPrivateUsage=false

import asyncio
import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import (
    MessageSizeTooLargeError,
    RecordListTooLargeError,
    TopicAuthorizationFailedError,
)
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.producer.sender import SendProduceReqHandler
from aiokafka.record.memory_records import MemoryRecords

from .problems import ProblemLog

log = logging.getLogger(__name__)

# From a record's topic, key and value: the values to send in its place, each smaller than it.
Shrink = Callable[[str, bytes | None, bytes], Sequence[bytes]]

_TOO_LARGE = (MessageSizeTooLargeError.errno, RecordListTooLargeError.errno)
_PLAIN, _ZSTD = 0, 4  # Kafka's numbers for compression
_LEAST_BATCH_BYTES, _NO_LIMIT = 2**14, 2**30


def fit_to_topics(producer: AIOKafkaProducer, shrink: Shrink) -> None:
    """Call this before the producer starts."""
    sender: Any = producer._sender
    sender._send_produce_req = _Resender(sender, shrink).send


class _Request(SendProduceReqHandler):
    """Sets aside the batches that Kafka finds too large."""

    def __init__(self, sender: Any, batches: dict[TopicPartition, Any]) -> None:
        super().__init__(sender, dict(batches))
        self.too_large: list[Any] = []

    def handle_response(self, response: Any) -> None:
        sequences = self._sender._txn_manager
        for topic, partitions in response.topics:
            for number, code, *_ in partitions:
                partition = TopicPartition(topic, number)
                if sequences and code in (*_TOO_LARGE, TopicAuthorizationFailedError.errno):
                    unwritten = self._batches[partition].record_count
                    sequences.increment_sequence_number(partition, -unwritten)
                if code in _TOO_LARGE:
                    self.too_large.append(self._batches.pop(partition))
        super().handle_response(response)


class _Resender:
    def __init__(self, sender: Any, shrink: Shrink) -> None:
        self._sender, self._queue, self._shrink = sender, sender._message_accumulator, shrink
        self._problems = ProblemLog(log)

    async def send(self, node: int, batches: dict[TopicPartition, Any]) -> None:
        """Nothing else is sent to these partitions until this returns, so the order is kept."""
        request = _Request(self._sender, batches)
        await request.do(node)
        for batch in request.too_large:
            self._replace(batch)
        self._sender._in_flight.remove(node)
        self._sender._muted_partitions.difference_update(batches)

    def _replace(self, batch: Any) -> None:
        written = bytes(batch.get_data_buffer())
        unpacked: Any = MemoryRecords(written).next_batch()
        compressed, records = unpacked.compression_type != _PLAIN, list(unpacked)
        acks = [ack for ack, _ in batch._msg_futures]
        if len(records) > 1:
            smaller = max(len(written) // 2, _LEAST_BATCH_BYTES)
            self._queue._batch_size = min(self._queue._batch_size, smaller)
            parts = [self._new_batch(batch, _PLAIN) for _ in range(2)]
            for index, (record, ack) in enumerate(zip(records, acks, strict=True)):
                _pass_on([_append(parts[2 * index // len(records)], record, record.value)], ack)
        else:
            (record,), (ack,) = records, acks
            values = self._smaller(batch.tp.topic, record) if compressed else [record.value]
            if not values:
                batch.failure(MessageSizeTooLargeError(_over_limit(batch.tp.topic, record)))
                return
            parts = [self._new_batch(batch, _ZSTD) for _ in values]
            _pass_on([_append(p, record, v) for p, v in zip(parts, values, strict=True)], ack)
        for part in reversed(parts):
            part._builder.close()
            self._queue._batches[batch.tp].appendleft(part)
        batch.future.set_result(None)

    def _smaller(self, topic: str, record: Any) -> Sequence[bytes]:
        values = self._shrink(topic, record.key, record.value) if record.value else ()
        outcome, level = ("cut down", logging.WARNING) if values else ("not sent", logging.ERROR)
        message = f"{_over_limit(topic, record)}, and was {outcome}"
        self._problems.report(f"{topic} {outcome}", message, level)
        return values

    def _new_batch(self, like: Any, compression: int) -> Any:
        """The queue makes it, since its arguments differ between aiokafka's releases."""
        self._queue._append_batch(BatchBuilder(_NO_LIMIT, compression), like.tp)
        return self._queue._batches[like.tp].pop()


def _append(batch: Any, record: Any, value: bytes | None) -> asyncio.Future[Any]:
    return batch.append(record.key, value, record.timestamp, headers=record.headers)


def _pass_on(new_acks: list[asyncio.Future[Any]], ack: asyncio.Future[Any]) -> None:
    """Settle `ack` once all the new ones are settled."""
    asyncio.gather(*new_acks, return_exceptions=True).add_done_callback(partial(_settle, ack))


def _settle(ack: asyncio.Future[Any], gathered: asyncio.Future[list[Any]]) -> None:
    if ack.done() or gathered.cancelled():
        return
    results = gathered.result()
    if errors := [each for each in results if isinstance(each, Exception)]:
        ack.set_exception(errors[0])
    else:
        ack.set_result(results[-1])


def _over_limit(topic: str, record: Any) -> str:
    size = len(record.value or b"")
    return f"a record of {size:,} bytes is over max.message.bytes of the topic {topic}"

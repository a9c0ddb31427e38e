"""A time range of the events topic, read in no consumer group, so that no worker notices."""

import asyncio
from collections.abc import AsyncIterator, Generator, Iterator
from contextlib import closing
from typing import Any

from ..client.connection import Connection
from ..client.kafka import Record, consumer, partitions_of, read_range
from ..client.pricing import unpriced_model
from ..client.routing import belongs
from ..schemas.errors import InvalidEvent
from ..schemas.events import Review
from ..schemas.wire import decode_event
from .readers.report import Report, counted
from .replay import LogEntry

LOOK_BACK_SECONDS = 900.0

_MODELS_KEPT = 1000


class TopicLog:
    """The records that a worker judges, each with the log's time and its partition.

    `for_labels` adds what labelling the runs in a range takes: the LOOK_BACK_SECONDS before it,
    which show the runs that were under way, and the reviews that came after it.
    """

    def __init__(
        self,
        connection: Connection,
        since: float | None = None,
        until: float | None = None,
        report: Report | None = None,
        *,
        for_labels: bool = False,
    ) -> None:
        self.report = report or Report()
        self.unpriced: dict[str, None] = {}  # models whose turns have tokens but no cost
        self._connection, self._topic = connection, connection.topics.events
        self._since = since - LOOK_BACK_SECONDS if for_labels and since is not None else since
        self._until, self._with_later_reviews = until, for_labels and until is not None
        self._latest: Record | None = None
        self._records = self._misplaced = self._total = 0

    def __iter__(self) -> Iterator[LogEntry]:
        with asyncio.Runner() as runner:
            partitions = runner.run(self._survey())
            with closing(self._batches(runner, self._since, self._until)) as batches:
                for batch in batches:
                    yield from self._entries(batch, partitions)
            if self._with_later_reviews:
                with closing(self._batches(runner, self._until)) as batches:
                    for batch in batches:
                        yield from self._reviews(batch, partitions)

    def _reviews(self, batch: list[Record], partitions: int) -> Iterator[LogEntry]:
        likely = [record for record in batch if b'"review"' in (record.value or b"")]
        return (entry for entry in self._entries(likely, partitions) if type(entry[0]) is Review)

    def _batches(
        self, runner: asyncio.Runner, since: float | None, until: float | None = None
    ) -> Generator[list[Record]]:
        batches = read_range(self._connection, self._topic, since, until)
        try:
            while batch := runner.run(_next(batches)):
                yield batch
        finally:
            runner.get_loop().run_until_complete(batches.aclose())

    def _entries(self, batch: list[Record], partitions: int) -> Iterator[LogEntry]:
        for record in batch:
            self._latest = record
            self._records += 1
            try:
                event = decode_event(record.value)
            except InvalidEvent as error:
                self.refuse(str(error))
                continue
            if belongs(event, record.key, record.partition, partitions):
                if (model := unpriced_model(event)) and len(self.unpriced) < _MODELS_KEPT:
                    self.unpriced[model] = None
                yield event, record.timestamp / 1000, record.partition
            else:
                self._misplaced += 1

    async def _survey(self) -> int:
        """The number of partitions."""
        async with consumer(self._connection) as client:
            partitions = await partitions_of(client, self._topic)
            if self._since is None and self._until is None:
                untyped: Any = client
                starts = await untyped.beginning_offsets(partitions)
                ends = await untyped.end_offsets(partitions)
                self._total = sum(ends.values()) - sum(starts.values())
            return len(partitions)

    def refuse(self, reason: str) -> None:
        if record := self._latest:
            self.report.warn(f"partition {record.partition}, offset {record.offset}: {reason}")

    def measure(self) -> tuple[int, int, int]:
        return self._records, self._total, self._records

    def summary(self) -> str:
        line = f"{self._topic}: {counted(self._records, 'record')} read"
        line += f", {self.report.warning_count:,} skipped as invalid"
        if self._misplaced:
            line += f", {self._misplaced:,} under a wrong key (a worker's copy is judged instead)"
        return line


async def _next(batches: AsyncIterator[list[Record]]) -> list[Record] | None:
    return await anext(batches, None)

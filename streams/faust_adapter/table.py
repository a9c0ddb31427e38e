"""A windowed table that is written at checkpoints, expires by the log's time, and is fenced.

A changelog record's key is `[name, end of window, writer]`, and its value is a format byte, the
offset of the last input record folded into it, and the caller's bytes.

The writer is new for each assignment of a partition. A frozen worker that wakes and finishes its
checkpoint therefore cannot overwrite or delete what its successor wrote, not even by compaction.
Among the rows of one name the highest offset wins; the rest are deleted when it is next saved.
After a dot, the writer has the id of the input topic, to which the row's offset belongs.
"""

# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false, reportPrivateUsage=false

import math
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from secrets import token_hex
from time import monotonic
from typing import Any, Self, cast

import faust
import msgspec
import orjson
from faust.types import TP, EventT

from ...client.connection import Connection
from ...client.kafka import read_range
from ...schemas.errors import LoopwardenError
from .batches import Batch, Record
from .changelog import MAX_ROW_BYTES
from .input_topic import Saved
from .owner import Owner
from .pacing import Pacer

FORMAT = 1
_SLICE_BYTES, _LARGEST_SLICE_BYTES, _SLOW_SECONDS = 2**17, 2**25, 0.04
_HEADER = struct.Struct(">Bq")


class Row(msgspec.Struct, frozen=True, gc=False):
    partition: int
    name: str
    offset: int
    window_end: float | None
    writer: str
    stored: bytes

    @classmethod
    def of(
        cls, partition: int, name: str, offset: int, end: float | None, writer: str, value: bytes
    ) -> Self:
        return cls(partition, name, offset, end, writer, _HEADER.pack(FORMAT, offset) + value)

    @property
    def value(self) -> bytes:
        return self.stored[_HEADER.size :]

    @property
    def key(self) -> bytes:
        return orjson.dumps((self.name, self.window_end, self.writer))


class _Shard(msgspec.Struct):
    rows: dict[str, tuple[Row, ...]] = {}  # by name; the one with the highest offset is last
    known: int = -1  # the changelog offset up to which `rows` reflects every record

    def remove(self, name: str, window_end: float | None, writer: str) -> None:
        rows = self.rows.pop(name, ())
        if rest := tuple(r for r in rows if r.window_end != window_end or r.writer != writer):
            self.rows[name] = rest

    def add(self, row: Row) -> None:
        self.remove(row.name, row.window_end, row.writer)
        rivals = self.rows.get(row.name)
        self.rows[row.name] = (
            tuple(sorted((*rivals, row), key=lambda each: each.offset)) if rivals else (row,)
        )

    def apply(
        self,
        record: Record,
        topic: str,
        partition: int,
        wanted: Callable[[str], bool] | None = None,
    ) -> None:
        """Take in a record of the changelog, unless its row's name is not `wanted`."""
        try:
            name, end, writer = orjson.loads(record.key or b"")
            if record.value is None:
                self.remove(name, end, writer)
                return
            version, offset = _HEADER.unpack_from(record.value)
            if version != FORMAT:
                raise ValueError(f"it has format {version}")
        except (ValueError, TypeError, struct.error) as error:
            raise LoopwardenError(
                f"cannot read offset {record.offset} of {topic}, partition {partition}: {error}. "
                f"This release reads format {FORMAT}; "
                "run the release that wrote it, or use another --prefix"
            ) from None
        if wanted is None or wanted(name):
            self.add(Row(partition, name, offset, end, writer, record.value))


async def read_rows(connection: Connection, topic: str, wanted: Callable[[str], bool]) -> list[Row]:
    """A table's rows with the wanted names, read from its changelog with no app."""
    shards = defaultdict[int, _Shard](_Shard)
    async for batch in read_range(connection, topic):
        for record in batch:
            shards[record.partition].apply(cast(Record, record), topic, record.partition, wanted)
    return [rows[-1] for shard in shards.values() for rows in shard.rows.values()]


class RowTable(faust.Table[Any, Any]):
    """Bytes by partition and name. A row is filed in the window in which it expires."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.max_row_bytes = MAX_ROW_BYTES
        self._shards: defaultdict[int, _Shard] = defaultdict(_Shard)
        self._writer = ""
        self._owner = cast(Owner, self.app)
        self._owner.outbox.on_ack(self._changelog_topic_name(), self._on_written)

    def row(self, partition: int, name: str) -> Row | None:
        rows = self._shards[partition].rows.get(name)
        return rows[-1] if rows else None

    def rows(self, partition: int) -> Iterator[Row]:
        return (rows[-1] for rows in self._shards[partition].rows.values())

    def count(self, partition: int) -> int:
        return len(self._shards[partition].rows)

    def put(
        self, partition: int, name: str, offset: int, value: bytes, expires: float | None = None
    ) -> Row:
        """Change a row in memory. The caller must go on to `save` it."""
        window: Any = self.window
        never = expires is None or expires == math.inf
        end = None if never else math.ceil(expires / window.size) * window.size
        row = Row.of(partition, name, offset, end, self._writer, value)
        self._shards[partition].add(row)
        return row

    async def save(self, rows: Sequence[Row]) -> None:
        """Wait for the outbox, write `rows`, and wait until Kafka has them."""
        await self._owner.outbox.flush()
        await self._write(rows)
        pacer = Pacer()
        for row in rows:
            rivals = self._shards[row.partition].rows.get(row.name, ())
            if len(rivals) > 1 and row in rivals:
                self._delete(rivals[: rivals.index(row)])
                await pacer.yield_if_due()

    async def _write(self, rows: Sequence[Row]) -> None:
        """Write a slice at a time, so that decisions sent meanwhile do not queue behind it all."""
        outbox, topic = self._owner.outbox, self._changelog_topic_name()
        size = room = _SLICE_BYTES
        pacer = Pacer(self._owner.has_time)
        for row in rows:
            outbox.send(topic, row.key, row.stored, row.partition)
            if (room := room - len(row.stored)) <= 0:
                began = monotonic()
                await outbox.flush()
                # On a busy loop or a slow link every wait is long, so have fewer of them.
                slow = monotonic() - began > _SLOW_SECONDS
                size = room = min(4 * size, _LARGEST_SLICE_BYTES) if slow else _SLICE_BYTES
                await pacer.yield_if_due()
        await outbox.flush()

    def expired(self, partition: int, clock: float) -> list[Row]:
        """The rows whose window had closed when the log's time was `clock`."""
        window: Any = self.window
        limit = clock - window.expires
        return [
            row
            for row in self.rows(partition)
            if row.window_end is not None and row.window_end < limit
        ]

    def drop(self, partition: int, name: str) -> None:
        self._delete(self._shards[partition].rows.get(name, ()))

    def _delete(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self._shards[row.partition].remove(row.name, row.window_end, row.writer)
            self._owner.outbox.send(self._changelog_topic_name(), row.key, None, row.partition)

    # What follows is called by Faust, or by the rest of this package.

    def take_over(self, partitions: Iterable[int]) -> None:
        """Keep only these partitions, and write to them with a new writer id."""
        self._shards = defaultdict(_Shard, {each: self._shards[each] for each in partitions})
        self._writer = f"{token_hex(4)}.{self._owner.input.id}"

    def saved(self, partition: int) -> Saved:
        offset = max((row.offset for row in self.rows(partition)), default=-1)
        writers = {row.writer for row in self.rows(partition)}
        return Saved(partition, offset, {writer.partition(".")[2] for writer in writers})

    def skip_to(self, partition: int, offset: int) -> None:
        self._shards[partition].known = offset

    def _on_written(self, partition: int, offset: int) -> None:
        shard = self._shards.get(partition)
        if shard and offset == shard.known + 1:  # else someone wrote in between
            shard.known = offset

    def persisted_offset(self, tp: TP) -> int:
        # Faust would read back, at every rebalance, all that we wrote since the one before.
        return self._shards[tp.partition].known

    def apply_changelog_batch(self, batch: Iterable[EventT[Any]]) -> None:
        for event in batch:
            try:
                self._recover(cast(Batch, event.message))
            except LoopwardenError as error:  # Faust would log it, and recover without the row
                self._owner.fail(error)

    def _recover(self, batch: Batch) -> None:
        shard = self._shards[batch.partition]
        if not batch.start <= shard.known + 1 < batch.end:
            return  # left over from before a rebalance
        for record in batch.records:
            shard.apply(record, batch.topic, batch.partition)
        shard.known = batch.end - 1
        self._owner.steps += 1

    def _should_expire_keys(self) -> bool:
        return False  # Faust goes by the wall clock, and would drop the state of a backlog

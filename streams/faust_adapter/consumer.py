"""Faust's consumer, changed to fetch in batches and to commit only at checkpoints."""

# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false, reportPrivateUsage=false

import asyncio
from collections.abc import Callable, Mapping
from typing import Any, cast

from aiokafka import TopicPartition
from aiokafka.errors import (
    CommitFailedError,
    IllegalStateError,
    KafkaError,
    KafkaTimeoutError,
    NoOffsetForPartitionError,
    OffsetOutOfRangeError,
)
from faust.transport.drivers import aiokafka as driver
from faust.types import TP
from mode.utils.futures import maybe_async

from ...client.metadata import topic_id
from .batches import Batch, InputProgress, split
from .input_topic import Loss
from .outbox import Producer
from .owner import Owner
from .pacing import space_fetches
from .service import bootstrap_patiently

_POLL_MS = 100
_MAX_UNACKED = 5000  # records in the outbox before input has to wait


class Client(driver.AIOKafkaConsumerThread):
    """Runs aiokafka on the app's own loop.

    In Faust's thread each fetch costs two hand-overs of the interpreter lock, a rebalance can begin
    at any instruction, and a worker whose loop hangs keeps its partitions.
    """

    async def start(self) -> None:
        self._thread_started.set()
        await self.on_start()
        cast(Consumer, self.consumer).created.set()

    async def stop(self) -> None:
        if self._consumer is not None:
            await self._consumer.stop()

    async def call_thread(self, fun: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return await maybe_async(fun(*args, **kwargs))

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        await self.consumer.on_partitions_revoked(revoked)  # pyright: ignore[reportAttributeAccessIssue]

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        # Left alone, aiokafka looks for each one's position. If a leader changes meanwhile it does
        # that twice, fails an assertion, and never fetches again. `read_from` sets the real ones.
        kafka: Any = self._consumer
        for tp in kafka.assignment():
            kafka.seek(tp, 0)
            kafka.pause(tp)
        cast(Owner, self.app).assigned = True
        await self.consumer.on_partitions_assigned(assigned, generation_id)  # pyright: ignore[reportAttributeAccessIssue]

    def _create_worker_consumer(self, transport: Any) -> Any:
        consumer: Any = super()._create_worker_consumer(transport)
        # Faust fixes 1500 ms, and a long poll on idle partitions stalls the busy ones.
        consumer._fetch_max_wait_ms = _POLL_MS
        consumer._isolation_level = "read_committed"  # Faust would pass on aborted records
        consumer._auto_offset_reset = "none"  # or aiokafka would skip lost records silently
        bootstrap_patiently(consumer._client, cast(Owner, self.app).connection)
        space_fetches(consumer._client)
        return consumer

    def close(self) -> None:
        """Faust closes the connections if a rebalance meets a shutdown, and then cannot leave."""


class Consumer(driver.Consumer):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._owner = cast(Owner, self.app)
        self.created = asyncio.Event()
        self._next: dict[TP, int] = {}  # where the next batch of each partition starts

    def _new_consumer_thread(self) -> Client:
        return Client(self, loop=self.loop, thread_loop=self.loop, beacon=self.beacon)

    @property
    def kafka(self) -> Any:
        return self._thread._ensure_consumer()

    def _inputs(self) -> list[Any]:
        return [tp for tp in self.kafka.assignment() if not self._is_changelog_tp(tp)]

    def read_from(self, tp: TP, offset: int) -> None:
        self.kafka.seek(TopicPartition(*tp), offset)
        self.kafka.resume(TopicPartition(*tp))
        self._read_offset.pop(tp, None)
        self._next[tp] = offset

    async def rewind(self) -> dict[int, InputProgress]:
        """Go back to the committed offsets. Faust resumes first and seeks later, losing events."""
        await self.check_input_id()
        inputs = self._inputs()
        earliest = await self.kafka.beginning_offsets(inputs)
        ends = await self.kafka.end_offsets(inputs)
        offsets: dict[TP, int] = {}
        for tp in inputs:
            committed = await self.kafka.committed(tp)
            if committed is None and earliest[tp]:
                self._owner.input.note_possible_loss(tp.partition, earliest[tp])
            # An offset past the end is of an earlier topic. One before the start is a loss, which
            # the first fetch reports.
            offsets[TP(*tp)] = (
                earliest[tp] if committed is None or committed > ends[tp] else committed
            )
        for tp, offset in offsets.items():
            self.read_from(tp, offset)
        # Faust only filters a paused partition: aiokafka would still fetch what we write to the
        # changelog, and then hold back all fetches from that broker for 100 ms.
        self.kafka.pause(*filter(self._is_changelog_tp, self.kafka.assignment()))
        return {tp.partition: InputProgress(at, at, ends[tp]) for tp, at in offsets.items()}

    async def check_input_id(self) -> None:
        self._owner.input.check_id(await topic_id(self.kafka, self._owner.input.name))

    async def perform_seek(self) -> None:
        """`rewind` does this, at a safe moment."""

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> Any:
        app = self._owner
        if (fetching := self.kafka._fetcher.error_future).done():
            fetching.result()  # aiokafka tells nobody if this task fails
        if app.ready:
            await self._wait_for_agent()
        wanted = [tp for tp in active_partitions or () if self._is_changelog_tp(tp) != app.ready]
        if not wanted:  # to aiokafka, none means all
            await asyncio.sleep(0.02)
            return {}
        try:
            # Unlike Faust's way to the fetcher, this one raises the group coordinator's errors.
            fetched = await self.kafka.getmany(
                *(TopicPartition(*tp) for tp in wanted), timeout_ms=_POLL_MS
            )
        except NoOffsetForPartitionError:  # a rebalance came in between
            return {}
        except OffsetOutOfRangeError as error:
            for tp, offset in error.args[0].items():
                await self._skip_deleted(tp, offset)
            fetched = {}
        batches: dict[TP, list[Batch]] = {}
        for tp in wanted:
            state, start = self._state(tp), self._next.get(tp)
            if start is not None and state and state.has_valid_position and state.position > start:
                end = self._next[tp] = state.position
                records = fetched.get(tp, ())
                batches[tp] = [*split(tp, start, end, records, app.consumer_generation_id)]
        return batches

    async def _skip_deleted(self, tp: TopicPartition, offset: int) -> None:
        """Go on after a fetch from an offset that the partition does not have."""
        app = self._owner
        try:
            earliest = (await self.kafka.beginning_offsets([tp]))[tp]
            end = (await self.kafka.end_offsets([tp]))[tp]
        except KafkaTimeoutError:
            return  # the next fetch fails in the same way
        if not self._state(TP(*tp)) or self._next.get(TP(*tp)) != offset:
            return  # a rebalance came in between
        if offset > end:
            raise app.input.mismatch(
                f"the topic {tp.topic} was read up to offset {offset} of partition "
                f"{tp.partition}, which now ends at {end}"
            )
        if offset < earliest:
            if tp.topic == app.input.name:
                app.input.note_loss(Loss(tp.partition, offset, earliest - offset))
            self.kafka.seek(tp, earliest)

    def _state(self, tp: TP) -> Any:
        subscription = self.kafka._subscription
        return subscription._assigned_state(tp) if subscription.is_assigned(tp) else None

    async def _wait_for_agent(self) -> None:
        """Fetch no further ahead than one round. Faust's back-pressure sleeps for a second."""
        app = self._owner
        if app.outbox.sent - app.outbox.acked > _MAX_UNACKED:
            await app.outbox.flush()
        while app.ready and (behind := self._unhandled()):
            app.handled.clear()
            try:
                async with asyncio.timeout(2):
                    await app.handled.wait()
            except TimeoutError:  # Faust drops messages around a rebalance: fetch them again
                for tp in behind if app.ready and behind == self._unhandled() else ():
                    self.read_from(tp, behind[tp])

    def _unhandled(self) -> dict[TP, int]:
        topic = self._owner.input.name
        handled = {TP(topic, p): each.offset for p, each in self._owner.progress.items()}
        return {tp: offset for tp, offset in handled.items() if offset != self._next[tp]}

    def _to_message(self, tp: TP, record: Any) -> Any:
        return record  # already a Batch

    async def log_ends(self) -> dict[int, tuple[int, bool]]:
        """By input partition: where it can be read up to, and whether a transaction is open."""
        ends = await self.kafka.end_offsets(self._inputs())
        states = {tp: self._state(tp) for tp in ends}
        return {
            tp.partition: (ends[tp], (state.highwater or 0) > ends[tp])
            for tp, state in states.items()
            if state
        }

    async def refresh_metadata(self) -> bool:
        return await self.kafka._client.force_metadata_update()

    def partition_count(self, topic: str) -> int:
        return len(self.kafka.partitions_for_topic(topic) or ())

    def is_replicated(self, topic: str) -> bool:
        partitions = self.kafka._client.cluster._partitions.get(topic, {})
        return not partitions or any(len(each.replicas) > 1 for each in partitions.values())

    async def commit(self, topics: Any = None, start_new_transaction: bool = True) -> bool:
        """Faust calls this on its commit timer, before a rebalance and on stopping."""
        return await self._owner.checkpoint()

    async def commit_offsets(self, offsets: Mapping[TP, int]) -> bool:
        """False if the partitions are no longer ours, which Faust would take for a crash."""
        if self.kafka._coordinator.generation != self.app.consumer_generation_id:
            return False
        try:
            await self.kafka.commit({TopicPartition(*tp): at for tp, at in offsets.items()})
        except (CommitFailedError, IllegalStateError):
            return False
        except KafkaError as error:
            if not error.retriable:
                raise
            return False
        return True

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust's checks only log, and go by acknowledgements. `Watchdog` does their job."""


class Transport(driver.Transport):
    Consumer = Consumer
    Producer = Producer

"""What the worker does with each record, and in what order it saves."""

import logging
import time
from collections.abc import Mapping, Sequence

import msgspec

from ...client.clipping import clipped
from ...client.routing import belongs
from ...detectors import Session, next_deadline
from ...detectors.result import EventResult
from ...detectors.rules import shared_budget
from ...schemas.decisions import CAUSED_AT_HEADER, Decision
from ...schemas.errors import InvalidEvent, LoopwardenError
from ...schemas.events import ORIGIN_PREFIX, Event, Hold, ModelTurn, Probe, Review, Tick
from ...schemas.policy import Policy
from ...schemas.wire import MAX_EVENT_BYTES, decode_event, encode
from ..faust_adapter import App, Batch, CpuLimit, Pacer, Record, RowTable
from ..stats.dead_letters import DeadLetter
from ..stats.gaps import GapLog
from ..stats.smaller import smaller_letter, smaller_reports
from .counts import Counts
from .partition import Partition, SessionEntry, smaller_row
from .probes import Probes
from .settings_reports import SettingsReports

log = logging.getLogger(__name__)

_CPU_SECONDS = 3.0  # for one event; the longest check of a contract takes a sixth of that
_MOST_CHANGED = 10_000  # sessions, which take up to 25 KB each as objects
_FAR_OFF_SECONDS = 35 * 24 * 3600.0  # a later deadline stands for "no limit", and keeps no row
_BETWEEN_TICKS = 1.0  # seconds, for one session, even if our clock is ahead of the log's
_BETWEEN_SETTINGS = 600.0  # seconds; the fleet app stores them


class WorkerEngine:
    def __init__(self, policy: Policy, app: App, table: RowTable, totals: bool) -> None:
        self.policy, self.counts = policy, Counts()
        self.partitions: dict[int, Partition] = {}
        self._topics, self._partition_count = app.connection.topics, app.partitions
        self._table, self._outbox, self._totals = table, app.outbox, totals
        self._has_time, self._deadlines_known = app.has_time, False
        self._gap_log, self._settings = GapLog(), SettingsReports(self._topics, app.outbox)
        self._probes = Probes(self._topics, app.outbox, self._settings)
        topics, on_too_large = self._topics, app.outbox.on_too_large
        on_too_large(topics.events, lambda _, value: clipped(value))
        on_too_large(topics.dead_letter, lambda _, value: smaller_letter(value))
        on_too_large(topics.totals, lambda _, value: smaller_reports(value))
        on_too_large(topics.worker_changelog, smaller_row)
        _log_budgets(policy)

    @property
    def checkpoint_due(self) -> bool:
        """Whether so many sessions have changed that a checkpoint should turn them into rows."""
        return sum(len(each.changed) for each in self.partitions.values()) > _MOST_CHANGED

    def judge(self, batch: Batch) -> None:
        partition = self.partitions[batch.partition]
        with CpuLimit(_CPU_SECONDS) as limit:
            # Decoding the whole batch before judging is a tenth faster than alternating.
            for record, event in [(record, _decoded(record)) for record in batch.records]:
                limit.restart()
                try:
                    if isinstance(event, Exception):
                        raise event
                    self._handle(partition, record, event)
                except InvalidEvent as error:
                    self._reject(partition, record, error)
                except LoopwardenError:
                    raise  # the stored state is at fault, not the record
                except Exception as error:
                    self._reject(partition, record, error)
            limit.restart()
            partition.stats.advance(batch.end - 1, batch.records[-1].timestamp / 1000)
        self.counts.events += len(batch.records)
        self.counts.latency.observe(time.time() - batch.records[0].timestamp / 1000)

    def _handle(self, partition: Partition, record: Record, event: Event) -> None:
        offset, at = record.offset, record.timestamp / 1000
        if type(event) is Hold:
            self._hold(partition, event, offset, at)
            return
        if type(event) is Probe:
            self._probes.answer(event, partition)
            return
        name = event.session_id
        entry = partition.changed.get(name) or partition.find(name)
        if entry is None or record.key != entry.key:
            if not belongs(event, record.key, partition.number, self._partition_count):
                self._republish(partition, record, event)
                return
            entry = SessionEntry(name.encode(), Session())
        if type(event) is Review:
            if self._totals:
                partition.stats.add_review(event, offset, at)
            return
        earliest = 0.0
        if type(event) is Tick:
            partition.deadlines.tick_arrived(name)
            earliest = time.time() + _BETWEEN_TICKS
        try:
            if offset > entry.offset:  # otherwise it was judged and saved before a crash
                entry.offset = offset
                partition.changed[name] = entry
                result = partition.processor.process(event, at)
                if result.decisions:
                    self._publish(record, entry.key, result.decisions)
                if self._totals:
                    entry.stats = partition.stats.observe(entry.stats, event, result, offset, at)
                self._count_spend(partition, event, result, offset, at)
        except Exception as error:  # the session goes on, with whatever state it now has
            self._reject(partition, record, error)
        deadline = next_deadline(self.policy, entry.session)
        if deadline and deadline > entry.latest_deadline:
            entry.latest_deadline = min(deadline, at + _FAR_OFF_SECONDS)
        deadline = self._or_lift(partition, entry.session, deadline, at)
        partition.deadlines.set(name, deadline and max(deadline, earliest))

    def _hold(self, partition: Partition, hold: Hold, offset: int, at: float) -> None:
        if hold.kind == "extension":
            partition.stats.spending.extend(hold, at)
        if offset > partition.holds_offset:
            holds, scope = partition.processor.holds, hold.scope
            before = holds.budgets.get(scope.budget, {}).get(scope.value) if scope else None
            partition.processor.process(hold, at)
            partition.holds_offset = offset
            if before and before.level == "stop" and not (hold.active and hold.level == "stop"):
                self._deadlines_known = False  # the sessions that it stopped are due a tick

    def _count_spend(
        self, partition: Partition, event: Event, result: EventResult, offset: int, at: float
    ) -> None:
        counts, is_turn = self.counts, type(event) is ModelTurn and result.accepted
        counts.model_turns += is_turn
        counts.cost_usd += result.cost_usd
        counts.tokens += result.tokens
        if (is_turn or result.unfed or self.policy.budgets) and offset > partition.stats.offset:
            self._gap_log.add(partition.stats.spending.observe(self.policy, event, result, at))

    def _or_lift(
        self, partition: Partition, session: Session, deadline: float | None, at: float
    ) -> float | None:
        """The deadline or, if that is sooner, the end of a stop at a budget across sessions.

        A session that obeys its stop sends nothing, so it takes a tick to lift it.
        """
        if not shared_budget.has_decided(session):
            return deadline
        lift = shared_budget.lift_due(self.policy, partition.processor.holds, session, at)
        return min(lift, deadline) if lift and deadline else lift or deadline

    def _publish(self, cause: Record, key: bytes, decisions: Sequence[Decision]) -> None:
        headers = [(CAUSED_AT_HEADER, b"%d" % cause.timestamp)]
        for decision in decisions:
            topic = self._topics.shadow if decision.shadow else self._topics.control
            self._outbox.send(topic, key, encode(decision), headers=headers)
            self.counts.decisions[decision.action, decision.strategy, decision.shadow] += 1

    def _republish(self, partition: Partition, record: Record, event: Event) -> None:
        if event.id is None:  # so that it counts once, if we crash and send it again
            origin = f"{ORIGIN_PREFIX}{partition.number}:{record.offset}"
            event = msgspec.structs.replace(event, id=origin)
        value = encode(event)
        if len(value) > MAX_EVENT_BYTES:
            raise InvalidEvent(
                f"it has the wrong key, and its copy is over {MAX_EVENT_BYTES} bytes"
            )
        self._outbox.send(self._topics.events, event.session_id.encode(), value)
        self.counts.republished += 1

    def _reject(self, partition: Partition, record: Record, error: Exception) -> None:
        raised = f"judging it raised {type(error).__name__}: {error}"
        reason = str(error) if isinstance(error, InvalidEvent) else raised
        letter = DeadLetter.of(record, self._topics.events, partition.number, reason)
        key = None if letter.key is None else letter.key.encode()
        self._outbox.send(self._topics.dead_letter, key, msgspec.json.encode(letter))
        self.counts.dead_letters += 1
        details = {"partition": partition.number, "offset": record.offset, "reason": letter.reason}
        log.warning("Sent a record to the dead-letter topic", extra=details)

    def send_ticks(self, clocks: Mapping[int, float]) -> None:
        """A tick joins the end of the log, so all that was sent before it is judged before it."""
        for number, clock in clocks.items():
            for name in self.partitions[number].deadlines.due(clock):
                tick = Tick(session_id=name, ts=time.time())
                self._outbox.send(self._topics.events, name.encode(), encode(tick), number)
                self.counts.ticks += 1

    def send_reports(self, minutes: bool) -> None:
        """Tell the fleet app what has changed."""
        if self._totals and self.partitions:
            self._settings.send(next(iter(self.partitions.values())), _BETWEEN_SETTINGS)
        for partition in self.partitions.values():
            stats, holds = partition.stats, partition.processor.holds
            for key, report in stats.spending.reports(self.policy, time.time()):
                self._outbox.send(self._topics.totals, key, report, 0)
            for report in stats.reports(holds, minutes) if self._totals else ():
                self._outbox.send(self._topics.totals, None, report, 0)

    async def find_deadlines(self) -> None:
        """Go through all sessions, once after each rebalance, change of policy or extension."""
        if self._deadlines_known:
            return
        self._deadlines_known, pacer = True, Pacer()
        for partition in self.partitions.values():
            for name in partition.session_ids():
                if not self._deadlines_known:
                    return  # another of those has come
                if entry := partition.find(name):
                    deadline = next_deadline(self.policy, entry.session)
                    deadline = self._or_lift(partition, entry.session, deadline, time.time())
                    partition.deadlines.set(name, deadline)
                await pacer.yield_if_due()

    def switch_to(self, policy: Policy) -> None:
        self.policy, self._deadlines_known = policy, False
        for partition in self.partitions.values():
            partition.processor.policy = policy
        log.info("Switched to a new policy", extra={"policy": policy.hash})
        _log_budgets(policy)

    def restore(self, partitions: list[int]) -> None:
        self.partitions = {n: Partition(n, self._table, self.policy) for n in partitions}
        self._deadlines_known = False

    async def save(self) -> None:
        """Save the state as it is now, although events go on being judged meanwhile."""
        partitions, pacer = [*self.partitions.values()], Pacer(self._has_time)
        self.send_reports(minutes=True)
        stats = [row for partition in partitions for row in partition.stage_stats()]
        holds = [row for partition in partitions for row in partition.stage_holds()]
        for partition in partitions:
            partition.begin_checkpoint()
        # Statistics first: after a crash, saved sessions skip events that must have been counted.
        await self._table.save(stats)
        for partition in partitions:
            while partition.stage_one():
                await pacer.yield_if_due()
        await self._table.save([row for each in partitions for row in each.take_staged()])
        # Holds last: an event that is judged again after a crash must not see a later hold.
        await self._table.save(holds)

    async def committed(self, clocks: Mapping[int, float]) -> None:
        pacer = Pacer()
        for number, clock in clocks.items():
            partition = self.partitions[number]
            for name in partition.expired_ids(clock):
                partition.evict(name, clock)
                await pacer.yield_if_due()
            await pacer.yield_if_due()


def _log_budgets(policy: Policy) -> None:
    if policy.budgets:
        log.info("The policy's budgets hold only while `loopwarden fleet` runs; `status` tells")


def _decoded(record: Record) -> Event | Exception:
    try:
        return decode_event(record.value)
    except Exception as error:
        return error

"""Joins the model to Kafka: what is read, what is written, and what outlives a restart."""

import logging
import time
from collections.abc import Iterable, Iterator, Mapping

import msgspec

from ...detectors.state.stored import unpack
from ...schemas.errors import LoopwardenError
from ...schemas.events import WHOLE_FLEET, Hold
from ...schemas.topics import Topics
from ...schemas.wire import encode
from ..faust_adapter import Batch, Loss, Outbox, Pacer, Row, RowTable
from ..stats.reports import NOTES_KEY, NOTES_SECONDS, BudgetState, ReadPosition, StatsReport
from .incidents import Incidents
from .model import Fleet, Limits
from .rows import INCIDENTS, SPEND, StoredItem

log = logging.getLogger(__name__)

_FRESH_SECONDS = 2.0
_SWEEP_SECONDS = 60.0
_PUBLISH_SECONDS = 1.0


class FleetEngine:
    def __init__(
        self, limits: Limits, topics: Topics, partitions: int, table: RowTable, outbox: Outbox
    ) -> None:
        self._limits, self._topics, self._partitions = limits, topics, partitions
        self._table, self._outbox = table, outbox
        self.fleet = Fleet(limits, partitions)
        self.active = self.caught_up = self._follows_a_loss = False
        self._changed: dict[str, StoredItem] = {}
        self._expired: set[str] = set()  # rows to drop once those that replace them are saved
        self._offset, self._at = -1, 0.0  # of the last report
        self._swept_at = self._published_at = 0.0
        self._published: list[BudgetState] = []
        outbox.on_too_large(topics.totals)
        outbox.on_too_large(topics.fleet_changelog)

    def note_loss(self, _: Loss) -> None:
        self._follows_a_loss = True

    def fold(self, batch: Batch) -> None:
        if self._follows_a_loss:
            self._follows_a_loss = False
            at = self.fleet.reports_lost_before = batch.records[0].timestamp / 1000
            self.stage([StoredItem(1, 0, reports_lost_before=at)])
        for record in batch.records:
            try:
                report = unpack(record.value or b"", StatsReport)
            except LoopwardenError as error:
                log.error("Skipped a report", extra={"offset": record.offset, "cause": str(error)})
                continue
            if report.budgets is None:  # or else it is our own
                self.stage(self.fleet.fold(report))
        last = batch.records[-1]
        self._offset, self._at = max(self._offset, last.offset), last.timestamp / 1000

    def stage(self, rows: Iterable[StoredItem]) -> None:
        """Have the next checkpoint save these rows."""
        self._changed |= {row.name: row for row in rows}

    def is_fresh(self, now: float) -> bool:
        return now - self._at < _FRESH_SECONDS

    async def step(self, now: float) -> None:
        """Holds go out at once. A decision is saved first, so that it keeps its id if we crash.

        So is the mark of a budget's hold: that has no lease, so a successor must know to lift it.
        """
        orders = self.fleet.step(now)
        if any(type(event) is Hold and event.scope for _, event in orders):
            await self._table.save([*self._incidents_if_changed()])
        for partition, event in orders:
            self._outbox.send(
                self._topics.events, event.session_id.encode(), encode(event), partition
            )
        incidents = self.fleet.incidents
        if decisions := [*incidents.outbox]:
            await self._table.save([*self._incidents_if_changed()])
            for decision in decisions:
                topic = self._topics.shadow if decision.shadow else self._topics.control
                self._outbox.send(topic, WHOLE_FLEET.encode(), encode(decision))
                log.warning("Told the fleet", extra={"reason": decision.reason})
            await self._outbox.flush()
            del incidents.outbox[: len(decisions)]
        self._publish_budgets(now)

    def _publish_budgets(self, now: float) -> None:
        """For `status` and `budget extend`, which read Kafka alone."""
        if now - self._published_at < _PUBLISH_SECONDS:
            return
        states = self.fleet.budgets.states(now)
        if states != self._published or (states and now - self._published_at >= NOTES_SECONDS):
            self._published, self._published_at = states, now
            report = msgspec.msgpack.encode(StatsReport(1, ReadPosition(0), budgets=states))
            self._outbox.send(self._topics.totals, NOTES_KEY, report, 0)

    def restore(self, partitions: list[int]) -> None:
        saved = self._table.row(0, INCIDENTS)
        self.fleet = Fleet(self._limits, self._partitions, saved and unpack(saved.value, Incidents))
        self.active, self.caught_up = bool(partitions), False
        self._changed, self._expired, self._at = {}, set(), 0.0
        self._offset = max((row.offset for row in self._table.rows(0)), default=-1)
        rows = (row for row in self._table.rows(0) if row.name != INCIDENTS)
        self.stage(self.fleet.restore(unpack(row.value, StoredItem) for row in rows))

    async def save(self) -> None:
        """Sessions go last: after a crash, the reports that a saved one has had are skipped."""
        changed, expired, self._changed, self._expired = self._changed, self._expired, {}, set()
        offset, pacer = self._offset, Pacer()
        rows = [*self._incidents_if_changed()]
        for name, stored in sorted(changed.items(), key=lambda item: item[1].session is not None):
            value, expires = msgspec.msgpack.encode(stored), stored.spend and stored.spend.until
            rows.append(self._table.put(0, name, offset, value, expires))
            await pacer.yield_if_due()
        await self._table.save(rows)
        for name in expired - changed.keys():
            self._table.drop(0, name)

    async def committed(self, clocks: Mapping[int, float]) -> None:
        now = time.time()
        if not self.caught_up or now - self._swept_at < _SWEEP_SECONDS:
            return
        self._swept_at = now
        changed, expired = self.fleet.expire(now)
        self.stage(changed)
        spends = (row.name for row in self._table.expired(0, now) if row.name.startswith(SPEND))
        self._expired |= {*spends, *(row.name for row in expired)}
        for name in self._expired:
            self._changed.pop(name, None)

    def _incidents_if_changed(self) -> Iterator[Row]:
        value, saved = msgspec.msgpack.encode(self.fleet.incidents), self._table.row(0, INCIDENTS)
        if saved is None or saved.value != value:
            yield self._table.put(0, INCIDENTS, self._offset, value)

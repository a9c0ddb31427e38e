"""The fleet as the workers' reports show it. No I/O and no clock: `step` is given the time."""

from collections.abc import Iterable
from dataclasses import dataclass

from ...schemas.events import Event
from ..stats.reports import ReadPosition, StatsReport, WorkerSettings
from ..stats.summaries import SessionSummary
from .budgets import Budgets
from .cap import Cap
from .families import Families
from .incidents import Incidents
from .notes import WorkerNotes
from .outages import Outages
from .rows import StoredItem
from .sessions import SessionIndex
from .stops import StopLog, StopRecord
from .totals import Totals

FAMILY_SECONDS = 0.5

# An event for the log, with its partition, or None to partition it by session id.
Order = tuple[int | None, Event]


@dataclass(frozen=True, kw_only=True)
class Limits:
    """When the fleet app steps in. Zero switches a rule off."""

    outage_sessions: int = 50
    outage_seconds: float = 60.0
    max_stops_per_minute: int = 0


class Fleet:
    def __init__(self, limits: Limits, partitions: int, incidents: Incidents | None = None) -> None:
        self.incidents = incidents or Incidents()
        self.progress = {partition: ReadPosition(partition) for partition in range(partitions)}
        self.totals = Totals()
        self.sessions = SessionIndex()
        self.stops = StopLog()
        self.settings: WorkerSettings | None = None  # as a worker last reported them
        self.reports_lost_before = 0.0  # the time of the first report after the last loss
        self.families = Families(self.sessions)
        self.outages = Outages(
            self.incidents,
            self.totals,
            self.sessions,
            self.stops,
            limits.outage_sessions,
            limits.outage_seconds,
        )
        self.cap = Cap(self.incidents, self.sessions, limits.max_stops_per_minute)
        self.notes = WorkerNotes()
        self.budgets = Budgets(self.incidents)
        self._families_at = 0.0

    def fold(self, report: StatsReport) -> list[StoredItem]:
        """Take in a report, and return the rows that it has changed."""
        partition = report.progress.partition
        if report.progress.offset >= self.progress.get(partition, report.progress).offset:
            self.progress[partition] = report.progress
        minutes = [minute for minute in report.minutes if self.totals.fold(partition, minute)]
        rows = [StoredItem(1, partition, self.progress[partition])]
        rows += [StoredItem(1, partition, minute=minute) for minute in minutes]
        rows += [row for session in report.sessions for row in self._fold_session(session)]
        rows += map(stop_row, filter(None, map(self.stops.fold_review, report.reviews)))
        self.outages.fold(report.successes, report.outcomes)
        if report.notes is not None:
            self.notes.fold(partition, report.notes)
        if report.settings not in (None, self.settings):
            self.settings = report.settings
            rows.append(StoredItem(1, partition, settings=self.settings))
        spends = [spend for spend in report.spends if self.budgets.fold(partition, spend)]
        return rows + [StoredItem(1, partition, spend=spend) for spend in spends]

    def _fold_session(self, session: SessionSummary) -> list[StoredItem]:
        name, partition = session.session_id, session.partition
        pushed_out = self.sessions.pushed_out_by(session)
        if not self.sessions.fold(session):
            return []
        self.families.touch(session)
        self.cap.touch(session)
        for decision in pushed_out:
            self.sessions.add_earlier_decision(name, decision)
        return [
            *map(stop_row, self.stops.fold(session)),
            *(StoredItem(1, partition, decision=(name, decision)) for decision in pushed_out),
            StoredItem(1, partition, session=session),
        ]

    def restore(self, rows: Iterable[StoredItem]) -> list[StoredItem]:
        """Take in stored rows. Returns new ones, for stops that only a session's row had."""
        sessions: list[SessionSummary] = []
        for row in rows:
            if row.session:
                sessions.append(row.session)
            elif row.hour:
                self.totals.hours[row.hour.start] = row.hour
            elif row.stop:
                self.stops.add(row.stop)
            elif row.decision:
                self.sessions.add_earlier_decision(*row.decision)
            elif row.stops_dropped_before:
                self.stops.dropped_before = row.stops_dropped_before
            elif row.reports_lost_before:
                self.reports_lost_before = row.reports_lost_before
            elif row.settings:
                self.settings = row.settings
            elif row.progress:
                self.progress[row.partition] = row.progress
            elif row.minute:
                self.totals.fold(row.partition, row.minute)
            elif row.spend:
                self.budgets.fold(row.partition, row.spend)
        return [row for session in sessions for row in self._fold_session(session) if row.stop]

    def step(self, now: float) -> list[Order]:
        """What to write to the events log now. Decisions are left in `incidents.outbox`."""
        self.notes.step(now)
        holds = self.outages.step(now)
        holds += self.budgets.step(now, self.notes.budgets(), self.paused(now))
        orders: list[Order] = [(partition, hold) for hold in holds for partition in self.progress]
        orders += self.cap.step(now, self.progress)
        if now - self._families_at >= FAMILY_SECONDS:
            self._families_at = now
            orders += [(None, event) for event in self.families.step(self.paused(now))]
        return orders

    def expire(self, now: float) -> tuple[list[StoredItem], list[StoredItem]]:
        """Close hours, and forget what is too old. Returns the rows to save, and those to drop."""
        changed = [StoredItem(1, 0, hour=hour) for hour in self.totals.close_hours(now)]
        minutes, hours = self.totals.expire(now)
        sessions, stops = self.sessions.expire(now), self.stops.expire(now)
        for session in sessions:
            self.families.forget(session.session_id)
        if stops and self.stops.dropped_before:
            changed.append(StoredItem(1, 0, stops_dropped_before=self.stops.dropped_before))
        return changed, [
            *(StoredItem(1, partition, minute=minute) for partition, minute in minutes),
            *(StoredItem(1, 0, hour=hour) for hour in hours),
            *(StoredItem(1, session.partition, session=session) for session in sessions),
            *(StoredItem(1, 0, decision=each) for each in self.sessions.expire_decisions()),
            *map(stop_row, stops),
        ]

    def paused(self, now: float) -> bool:
        return self.paused_until > now

    @property
    def paused_until(self) -> float:
        return max((progress.paused_until for progress in self.progress.values()), default=0.0)


def stop_row(stop: StopRecord) -> StoredItem:
    return StoredItem(1, stop.partition, stop=stop)

"""The fleet as the workers' reports show it. No I/O and no clock: `step` is given the time."""

from dataclasses import dataclass

from ...schemas.events import Event
from ..stats.reports import Minute, ReadPosition, SessionSummary, Spend, StatsReport
from .budgets import Budgets
from .cap import Cap
from .families import Families
from .incidents import Incidents
from .notes import WorkerNotes
from .outages import Outages
from .sessions import SessionIndex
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
        self.families = Families(self.sessions)
        self.outages = Outages(
            self.incidents,
            self.totals,
            self.sessions,
            limits.outage_sessions,
            limits.outage_seconds,
        )
        self.cap = Cap(self.incidents, self.sessions, limits.max_stops_per_minute)
        self.notes = WorkerNotes()
        self.budgets = Budgets(self.incidents)
        self._families_at = 0.0

    def fold(self, report: StatsReport) -> tuple[list[Minute], list[SessionSummary], list[Spend]]:
        """Take in a report, and return the parts of it that were newer than what is here."""
        partition = report.progress.partition
        if report.progress.offset >= self.progress.get(partition, report.progress).offset:
            self.progress[partition] = report.progress
        minutes = [minute for minute in report.minutes if self.totals.fold(partition, minute)]
        sessions = [session for session in report.sessions if self.sessions.fold(session)]
        for session in sessions:
            self.families.touch(session)
            self.cap.touch(session)
        self.outages.fold(report.successes, report.outcomes)
        if report.notes is not None:
            self.notes.fold(partition, report.notes)
        return minutes, sessions, [s for s in report.spends if self.budgets.fold(partition, s)]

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

    def expire(self, now: float) -> list[str]:
        """Forget what is too old to show, and return the ids of the sessions among it."""
        self.totals.expire(now)
        gone = self.sessions.expire(now)
        for session_id in gone:
            self.families.forget(session_id)
        return gone

    def paused(self, now: float) -> bool:
        return any(progress.paused_until > now for progress in self.progress.values())

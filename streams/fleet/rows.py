"""The rows of the fleet app's table."""

from typing import Literal

from msgspec import Struct

from ..stats.reports import Minute, ReadPosition, Spend, WorkerSettings
from ..stats.summaries import DecisionSummary, SessionSummary
from .stops import StopRecord
from .totals import Hour

INCIDENTS = "incidents"  # the one row that is not a `StoredItem`
SESSION, SPEND = "session/", "spend/"


class StoredItem(Struct, array_like=True):
    """One of the fields is set. A stored format: add fields at the end only, with defaults."""

    version: Literal[1]
    partition: int  # of the events topic
    progress: ReadPosition | None = None
    minute: Minute | None = None
    session: SessionSummary | None = None
    spend: Spend | None = None
    hour: Hour | None = None
    stop: StopRecord | None = None
    decision: tuple[str, DecisionSummary] | None = None  # of a session, too early for its summary
    settings: WorkerSettings | None = None
    stops_dropped_before: float | None = None
    reports_lost_before: float | None = None

    @property
    def name(self) -> str:
        if self.session:
            return SESSION + self.session.session_id
        if self.progress:
            return f"progress/{self.partition}"
        if self.minute:
            return f"minute/{self.minute.start}/{self.partition}"
        if spend := self.spend:
            return f"{SPEND}{self.partition}/{spend.budget}/{spend.until:.0f}/{spend.value}"
        if self.hour:
            return f"hour/{self.hour.start}"
        if self.stop:
            return f"stop/{self.stop.decision.id}"
        if self.decision:
            return f"decision/{self.decision[1].id}"
        if self.settings:
            return "settings"
        return "stops-dropped" if self.stops_dropped_before else "reports-lost"

"""Tells `loopwarden doctor` and the fleet app which policy is in force at this worker."""

import time

import msgspec

from ...schemas.topics import Topics
from ..faust_adapter import Outbox
from ..stats.reports import NOTES_KEY, ReadPosition, StatsReport, WorkerSettings
from .partition import Partition


class SettingsReports:
    def __init__(self, topics: Topics, outbox: Outbox) -> None:
        self._topics, self._outbox = topics, outbox
        self._sent: WorkerSettings | None = None
        self._sent_at = 0.0

    def send(self, partition: Partition, unless_within: float) -> None:
        """Send the settings, unless the same were sent within so many seconds."""
        policy, holds, now = partition.processor.policy, partition.processor.holds, time.time()
        settings = WorkerSettings(policy.hash, policy.document, holds.until.get("pause", 0.0))
        if settings != self._sent or now - self._sent_at >= unless_within:
            self._sent, self._sent_at = settings, now
            report = StatsReport(1, ReadPosition(partition.number), settings=settings)
            self._outbox.send(self._topics.totals, NOTES_KEY, msgspec.msgpack.encode(report), 0)

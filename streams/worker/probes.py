"""A worker's answers to `loopwarden doctor`. They change no state and no totals."""

import time

import msgspec
from xxhash import xxh3_128_hexdigest

from ...schemas.decisions import Decision, Evidence
from ...schemas.events import Probe
from ...schemas.topics import Topics
from ...schemas.wire import encode
from ..faust_adapter import Outbox
from ..stats.reports import NOTES_KEY, ReadPosition, StatsReport, WorkerSettings
from .partition import Partition

_BETWEEN_REPORTS = 1.0  # seconds; a policy can be much larger than a probe


class Probes:
    def __init__(self, topics: Topics, outbox: Outbox) -> None:
        self._topics, self._outbox = topics, outbox
        self._reported: WorkerSettings | None = None
        self._reported_at = 0.0

    def answer(self, probe: Probe, partition: Partition) -> None:
        """With a decision, and with a report of what is in force here."""
        policy, holds, now = partition.processor.policy, partition.processor.holds, time.time()
        settings = WorkerSettings(policy.hash, policy.document, holds.until.get("pause", 0.0))
        if settings != self._reported or now - self._reported_at >= _BETWEEN_REPORTS:
            self._reported, self._reported_at = settings, now
            report = StatsReport(1, ReadPosition(partition.number), settings=settings)
            self._outbox.send(self._topics.totals, NOTES_KEY, msgspec.msgpack.encode(report), 0)
        decision = _decision(probe, partition.number, policy.hash)
        self._outbox.send(self._topics.control, probe.session_id.encode(), encode(decision))


def _decision(probe: Probe, partition: int, policy_hash: str) -> Decision:
    return Decision(
        v=1,
        id=xxh3_128_hexdigest(encode(probe)),
        scope="session",
        session_id=probe.session_id,
        agent=None,
        seq=0,
        action="continue",
        strategy="probe",
        confidence=1.0,
        reason=f"A worker has read this probe from partition {partition}",
        advice="",
        evidence=Evidence(seqs=()),
        policy=policy_hash,
    )

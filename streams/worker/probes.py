"""A worker's answers to `loopwarden doctor`. They change no state and no totals."""

from xxhash import xxh3_128_hexdigest

from ...schemas.decisions import Decision, Evidence
from ...schemas.events import Probe
from ...schemas.topics import Topics
from ...schemas.wire import encode
from ..faust_adapter import Outbox
from .partition import Partition
from .settings_reports import SettingsReports

_BETWEEN_REPORTS = 1.0  # seconds; a policy can be much larger than a probe


class Probes:
    def __init__(self, topics: Topics, outbox: Outbox, settings: SettingsReports) -> None:
        self._topics, self._outbox, self._settings = topics, outbox, settings

    def answer(self, probe: Probe, partition: Partition) -> None:
        """With a decision, and with a report of what is in force here."""
        self._settings.send(partition, unless_within=_BETWEEN_REPORTS)
        decision = _decision(probe, partition.number, partition.processor.policy.hash)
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

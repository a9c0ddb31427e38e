"""What version 1 has stored must stay readable."""

from pathlib import Path

import msgspec
import pytest

from loopwarden.detectors import Holds
from loopwarden.detectors.state.stored import unpack
from loopwarden.schemas.errors import LoopwardenError
from loopwarden.streams.fleet.incidents import Incidents
from loopwarden.streams.fleet.model import Fleet, Limits
from loopwarden.streams.fleet.rows import StoredItem
from loopwarden.streams.fleet.savings import savings
from loopwarden.streams.stats.partition import PartitionStats
from loopwarden.streams.stats.reports import StatsReport
from loopwarden.streams.stats.session import SessionStats

SAVED = msgspec.msgpack.decode((Path(__file__).parent / "version-1.msgpack").read_bytes())


def test_version_1_opens():
    report = unpack(SAVED["report"], StatsReport)
    assert report.minutes[0].cells["coder", "search"].errors == 5
    assert report.sessions[0].in_force.strategy == "exact_repeat"
    assert report.outcomes[0].error == b"connection refused by upstream"
    assert (
        unpack(SAVED["trace"], SessionStats).summary
        == unpack(SAVED["stored"], StoredItem).session
        == report.sessions[0]
    )
    [again] = PartitionStats.load(0, SAVED["tally"]).reports(Holds())
    assert unpack(again, StatsReport).minutes == report.minutes
    incidents = unpack(SAVED["incidents"], Incidents)
    assert ([*incidents.outages], incidents.outbox[0].action) == (["search"], "escalate")


def test_a_stop_that_version_1_kept_in_its_session_joins_the_history():
    stored, fleet = unpack(SAVED["stored"], StoredItem), Fleet(Limits(), 1)
    [row] = fleet.restore([stored])
    assert (row.stop.decision, row.stop.confirmation) == (stored.session.in_force, "waiting")
    assert (row.stop.before.calls, len(row.stop.unread)) == (5, 5)
    assert savings([row.stop], 0).left_out["unmeasured"] == 1
    assert Fleet(Limits(), 1).restore([stored, row]) == []


KINDS = {"report": StatsReport, "trace": SessionStats, "stored": StoredItem, "incidents": Incidents}


@pytest.mark.parametrize(("name", "kind"), KINDS.items())
def test_a_later_version_is_refused(name, kind):
    later = [2, *msgspec.msgpack.decode(SAVED[name])[1:]]
    with pytest.raises(LoopwardenError, match="later release"):
        unpack(msgspec.msgpack.encode(later), kind)

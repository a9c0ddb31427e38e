"""What version 1 has stored must stay readable."""

from pathlib import Path

import msgspec
import pytest

from loopwarden.detectors import Holds
from loopwarden.detectors.session import unpack
from loopwarden.schemas.errors import LoopwardenError
from loopwarden.streams.fleet.engine import Stored
from loopwarden.streams.fleet.incidents import Incidents
from loopwarden.streams.fleet.reports import Report
from loopwarden.streams.fleet.tally import Tally, Trace

SAVED = msgspec.msgpack.decode((Path(__file__).parent / "version-1.msgpack").read_bytes())


def test_version_1_opens():
    report = unpack(SAVED["report"], Report)
    assert report.minutes[0].cells["coder", "search"].errors == 5
    assert report.rows[0].standing.strategy == "exact_repeat"
    assert report.attempts[0].error == b"connection refused by upstream"
    assert (
        unpack(SAVED["trace"], Trace).row == unpack(SAVED["stored"], Stored).row == report.rows[0]
    )
    [again] = Tally.load(0, SAVED["tally"]).reports(Holds())
    assert unpack(again, Report).minutes == report.minutes
    incidents = unpack(SAVED["incidents"], Incidents)
    assert ([*incidents.outages], incidents.outbox[0].action) == (["search"], "escalate")


@pytest.mark.parametrize("kind", [Report, Trace, Stored, Incidents])
def test_a_later_version_is_refused(kind):
    later = [2, *msgspec.msgpack.decode(SAVED[kind.__name__.lower()])[1:]]
    with pytest.raises(LoopwardenError, match="later release"):
        unpack(msgspec.msgpack.encode(later), kind)

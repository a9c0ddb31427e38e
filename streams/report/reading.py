"""The fleet app's history, from its table and the workers' reports since. No fleet app need run."""

# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false

from contextlib import suppress

from ...client.connection import Connection
from ...client.kafka import consumer, partitions_of, read_range
from ...client.topic_state import read_states
from ...detectors.state.stored import unpack
from ...history.readers.report import counted
from ...schemas.errors import LoopwardenError
from ..budgets import members
from ..faust_adapter import read_rows
from ..fleet.model import Fleet, Limits
from ..fleet.rows import INCIDENTS, SESSION, StoredItem
from ..stats.reports import StatsReport
from ..status import read_lag

_OVERLAP_SECONDS = 120.0  # of reports that are read again, in case a checkpoint is half written

NO_FLEET_APP = (
    "No fleet app has stored any history, so this has only what the workers reported in the last "
    "few hours. Run `loopwarden fleet` to keep 30 days."
)
REPORTS_LOST = (
    "The fleet app is not keeping up, or is not running: some of the workers' reports since it "
    "last saved are gone, so these figures are too low."
)


async def read_history(connection: Connection) -> tuple[Fleet, list[str]]:
    """The fleet, and what a reader should know about gaps in it."""
    topics = connection.topics
    async with consumer(connection) as kafka:
        [totals, *_] = await partitions_of(kafka, topics.totals)
        first_report: int = (await kafka.beginning_offsets([totals]))[totals]
        state = (await read_states(kafka, [topics.fleet_changelog]))[topics.fleet_changelog]
    rows = [] if state.missing else await read_rows(connection, topics.fleet_changelog, _is_history)
    fleet = Fleet(Limits(), partitions=0)
    fleet.restore(unpack(row.value, StoredItem) for row in rows)
    saved_at = max((each.at for each in fleet.progress.values()), default=0.0)
    async for batch in read_range(connection, topics.totals, since=saved_at - _OVERLAP_SECONDS):
        for record in batch:
            with suppress(LoopwardenError):  # the fleet app skips it too, and logs that
                fleet.fold(unpack(record.value or b"", StatsReport))
    gaps = [] if rows else [NO_FLEET_APP]
    if rows and first_report > max(row.offset for row in rows) + 1:
        gaps.append(REPORTS_LOST)
    if not await members(connection, topics.worker_group) and (
        lag := sum(each.lag for each in await read_lag(connection))
    ):
        gaps.append(f"No worker is running, so this leaves out up to {counted(lag, 'event')}.")
    return fleet, gaps


def _is_history(name: str) -> bool:
    return name != INCIDENTS and not name.startswith(SESSION)

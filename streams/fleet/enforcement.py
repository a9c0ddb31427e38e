"""Lets an operator pause and resume enforcement.

A pause is an event in the log, so it works without a fleet app, and a replay sees it too.
"""

# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false

from ...client.connection import Connection
from ...client.kafka import consumer, partitions_of, publish
from ...detectors.state.stored import unpack
from ...schemas.events import WHOLE_FLEET, Hold
from ..stats.reports import ReadPosition, StatsReport

_LOOK_BACK = 200  # reports to read first; the notes of an idle fleet carry no read position


async def switch(connection: Connection, paused: bool, seconds: float | None = None) -> None:
    """Pause enforcement, or resume it. It creates no topic, so that a mistyped prefix fails."""
    async with consumer(connection) as kafka:
        await partitions_of(kafka, connection.topics.events)
    hold = Hold(session_id=WHOLE_FLEET, kind="pause", active=paused, seconds=seconds)
    await publish(connection, [hold])


async def paused_until(connection: Connection) -> float | None:
    """What the workers last reported: 0 if not paused, None if they have reported nothing."""
    latest: ReadPosition | None = None
    async with consumer(connection) as kafka:
        totals = (await partitions_of(kafka, connection.topics.totals))[0]
        end = (await kafka.end_offsets([totals]))[totals]
        first, count = (await kafka.beginning_offsets([totals]))[totals], _LOOK_BACK
        while latest is None and end > first:
            kafka.seek(totals, start := max(first, end - count))
            while await kafka.position(totals) < end:
                for record in (await kafka.getmany(timeout_ms=1000)).get(totals, ()):
                    progress = unpack(record.value or b"", StatsReport).progress
                    if progress.offset >= 0 and (latest is None or progress.at >= latest.at):
                        latest = progress
            end, count = start, 2 * count
    return None if latest is None else latest.paused_until

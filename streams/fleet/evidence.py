"""Copies the last events before each stop from the log, which keeps them for less long."""

import asyncio
import logging
import zlib
from itertools import islice

import orjson

from ...client.connection import Connection
from ...client.kafka import Record
from ...schemas.errors import LoopwardenError
from .engine import FleetEngine
from .event_reader import EventReader, logged
from .model import stop_row
from .stops import StopRecord
from .timeline import Json, Logged, event_steps

log = logging.getLogger(__name__)

TEXT_CHARS = 200
MAX_BYTES = 2048  # of one stop's evidence, compressed
_STOPS_AT_ONCE = 250
_LOOK_SECONDS, _RETRY_SECONDS = 0.5, 10.0


async def collect_evidence(connection: Connection, engine: FleetEngine) -> None:
    """Work for ever. A stop's record has the offsets until they are read, so a crash loses none."""
    reader = EventReader(connection)
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        try:
            await _read_some(reader, engine)
        except (LoopwardenError, TimeoutError) as error:
            log.warning("Cannot read the evidence of stops yet", extra={"cause": str(error)})
            await asyncio.sleep(_RETRY_SECONDS)


async def _read_some(reader: EventReader, engine: FleetEngine) -> None:
    stops = engine.fleet.stops
    for partition in {stop.partition for stop in stops.unread.values()}:
        own = (stop for stop in stops.unread.values() if stop.partition == partition)
        due = [*islice(own, _STOPS_AT_ONCE)]
        offsets = sorted({offset for stop in due for offset in stop.unread})
        events = {r.offset: _logged(r) async for r in reader.records(partition, offsets)}
        for stop in due:
            # Meanwhile it may have expired, or the table may have been read again.
            if engine.fleet.stops.unread.get(stop.decision.id) is stop:
                found = filter(None, map(events.get, stop.unread))
                stops.add_evidence(stop, packed(event_steps(found, stop.unread, [stop.decision])))
                engine.stage([stop_row(stop)])


def _logged(record: Record) -> Logged | None:
    """An error here is only logged, or the event would crash every fleet app that took over."""
    try:
        return logged(record, TEXT_CHARS)
    except Exception:
        place = {"partition": record.partition, "offset": record.offset}
        log.exception("Cannot describe an event", extra=place)
        return None


def packed(steps: list[Json]) -> bytes:
    """As many of the last steps as fit in `MAX_BYTES`."""
    while len(data := zlib.compress(orjson.dumps(steps))) > MAX_BYTES:
        steps = steps[1:]
    return data


def evidence_of(stop: StopRecord) -> list[Json] | None:
    """None until it has been read."""
    if stop.unread:
        return None
    return orjson.loads(zlib.decompress(stop.evidence)) if stop.evidence else []

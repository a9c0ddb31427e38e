"""The whole answer for one stop, from the events topic, within limits on the work."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import aclosing, suppress
from typing import Any, NamedTuple

from ...client.connection import Connection
from ...client.kafka import consumer, partitions_of, read_range
from ...schemas.errors import InvalidEvent, LoopwardenError
from ...schemas.events import Hold
from ...schemas.policy import Policy
from ...schemas.wire import decode_event
from ..topic import TopicLog
from .effects import Effects, sessions_reached
from .recording import TimedEvent
from .search import find_changes
from .stopped_run import StoppedRun

_PRECISION_SECONDS = 0.002  # two steps of the log's clock, one of them for rounding
_LOWER_BOUND = (
    "Any other run that was really stopped ended there, so what it would have gone on to spend "
    "is not counted."
)


class Limits(NamedTuple):
    days: float = 7  # of the log, in which other runs are looked for
    records: int = 300_000  # if those days hold more, only the latest are read
    seconds: float = 60  # for judging the other runs
    run_bytes: int = 64 * 2**20  # of the stopped run's own events


def suggest(
    connection: Connection, stop: StoppedRun, policy: Policy, limits: Limits | None = None
) -> dict[str, Any]:
    """The `note`, what was `replayed`, and the `changes`. It blocks, and takes a core."""
    limits = limits or Limits()
    changes, notes = find_changes(policy, stop, _events_of(connection, stop, limits.run_bytes))
    if not changes:
        return {"note": " ".join(notes), "replayed": None, "changes": []}

    until = time.time()
    since, is_whole_range = asyncio.run(_start_of_range(connection, until, limits))
    log = TopicLog(connection, since, until)
    reached = sessions_reached(changes, (event for event, _, _ in log))
    effects = Effects([policy, *(change.policy() for change in changes)], reached)
    deadline, earliest, in_time = time.monotonic() + limits.seconds, until, True
    for event, at, partition in log:
        if not (in_time := time.monotonic() < deadline):
            notes.append(f"The replay was cut off after {limits.seconds:g} s, so runs are missing.")
            break
        assert at is not None
        earliest = min(earliest, at)
        effects.judge(event, at, partition)
    else:
        effects.end(until)
    if not is_whole_range:
        notes.append(f"Other runs were looked for in the last {limits.records:,} events only.")

    others = [effects.others(number, stop) for number, _ in enumerate(changes, 1)]
    if any(each["count"] for each in others):
        notes.append(_LOWER_BOUND)
    complete = is_whole_range and in_time
    return {
        "note": " ".join(notes) or None,
        "replayed": {"since": earliest, "until": until, "runs": effects.runs, "complete": complete},
        "changes": [
            {"summary": change.summary(), "toml": change.toml(), "others": altered}
            for change, altered in zip(changes, others, strict=True)
        ],
    }


def _events_of(connection: Connection, stop: StoppedRun, most_bytes: int) -> Iterator[TimedEvent]:
    """A generator, so that Kafka is not read for a stop that no policy decides."""
    yield from asyncio.run(_read_run(connection, stop, most_bytes))


async def _read_run(connection: Connection, stop: StoppedRun, most_bytes: int) -> list[TimedEvent]:
    """The run's events, and the holds in its partition. No other record is decoded."""
    events: list[TimedEvent] = []
    key, size = stop.session_id.encode(), 0
    until = max(stop.last_at, stop.stopped_at) + _PRECISION_SECONDS
    topic, offsets = connection.topics.events, range(stop.first_offset, stop.end_offset or 2**63)
    async with aclosing(
        read_range(connection, topic, stop.began_at, until, [stop.partition])
    ) as batches:
        async for batch in batches:
            for record in (each for each in batch if each.offset in offsets):
                if record.key == key or b'"hold"' in (record.value or b""):
                    with suppress(InvalidEvent):
                        event = decode_event(record.value)
                        if type(event) is Hold or (event.session_id.encode() == record.key == key):
                            events.append((event, record.timestamp / 1000))
                            size += record.serialized_value_size
            if size > most_bytes:
                raise LoopwardenError(
                    f"this run has over {most_bytes / 2**20:g} MB of events, which is too much to "
                    "replay here; try a policy with `loopwarden replay --from-topic`"
                )
    return events


async def _start_of_range(
    connection: Connection, until: float, limits: Limits
) -> tuple[float, bool]:
    """The earliest time that the limits allow, and whether that is the whole of `limits.days`."""
    async with consumer(connection) as client:
        kafka: Any = client
        ends = await kafka.end_offsets(await partitions_of(client, connection.topics.events))

        async def fits(since: float) -> bool:
            found = await kafka.offsets_for_times(dict.fromkeys(ends, int(since * 1000)))
            return sum(ends[p] - hit.offset for p, hit in found.items() if hit) <= limits.records

        early, late = until - limits.days * 86_400, until
        if await fits(early):
            return early, True
        while late - early > _PRECISION_SECONDS:
            middle = (early + late) / 2
            early, late = (early, middle) if await fits(middle) else (middle, late)
        return late, False

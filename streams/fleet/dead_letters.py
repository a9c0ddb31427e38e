"""Rejected input, as the dashboard shows it."""

# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false

import re
from contextlib import suppress

import msgspec
import orjson

from ...client.connection import Connection
from ...client.kafka import Record, consumer, partitions_of
from ..stats.dead_letters import DeadLetter
from .event_reader import read_between
from .timeline import Json
from .views.pages import PAGE, page_start

VALUE_CHARS = 4000
_AGENT = re.compile(r'"agent"\s*:\s*("(?:[^"\\]|\\.){1,256}")')


async def read_page(connection: Connection, offset: int) -> Json:
    """The newest first, one partition after another; the topic is created with one."""
    async with consumer(connection, fetch_max_wait_ms=20) as kafka:
        partitions = await partitions_of(kafka, connection.topics.dead_letter)
        starts, ends = (
            await kafka.beginning_offsets(partitions),
            await kafka.end_offsets(partitions),
        )
        count = sum(ends[each] - starts[each] for each in partitions)
        skip = offset = page_start(offset, count)
        items, room = list[Json](), PAGE
        for each in partitions:
            wanted = range(starts[each], ends[each])[::-1][skip : skip + room]
            skip, room = max(skip - ends[each] + starts[each], 0), room - len(wanted)
            if wanted:
                records = [r async for r in read_between(kafka, each, wanted[-1], wanted[0] + 1)]
                items += filter(None, map(shown, reversed(records)))
    return {"count": count, "offset": offset, "items": items}


def shown(record: Record) -> Json | None:
    """None if the record is no dead letter."""
    try:
        letter = msgspec.json.decode(record.value or b"", type=DeadLetter)
    except msgspec.DecodeError:
        return None
    text = letter.value or f"({letter.size} bytes, not text)"
    if request := letter.request:
        text = f"{request.count:,} × {request}"
    elif letter.lost:
        text = f"{letter.lost:,} of partition {letter.origin.partition}"
    return {
        "id": f"{record.partition}/{record.offset}",
        "at": record.timestamp / 1000,
        "reason": letter.reason,
        "text": text[:300],
        "key": letter.key,
        "agent": _agent(letter.value or ""),
        "origin": None if request else msgspec.to_builtins(letter.origin),
        "request": request and msgspec.to_builtins(request),
        "size": letter.size,
        "value": letter.value and letter.value[:VALUE_CHARS],
    }


def _agent(value: str) -> str | None:
    """The record may be no valid JSON, or be cut short, so this only searches its text."""
    with suppress(orjson.JSONDecodeError):
        return (found := _AGENT.search(value)) and orjson.loads(found[1])
    return None

"""Loopwarden's own events, which are held to the same rules as on the events topic."""

import os
from collections.abc import Iterator
from itertools import islice
from typing import Any, TypeVar, cast

import orjson

from ...schemas.errors import InvalidEvent
from ...schemas.events import EVENT_TYPES, Event
from ...schemas.wire import MAX_EVENT_BYTES, event_from
from .source import Format, Record, Source

T = TypeVar("T")

_AHEAD = 32


def _recognises(record: Record) -> bool:
    if "type" in record:
        return "session_id" in record and str(record["type"]) in EVENT_TYPES
    return "tool" in record and ("session_id" in record or "args" in record)


def _read(source: Source) -> Iterator[Event]:
    checked = ((number, _checked(value, size)) for number, value, size in source.values)
    for number, found in _ahead(checked) if os.path.isfile(source.path) else checked:
        source.number = number
        if isinstance(found, Event):
            yield found
        elif isinstance(found, InvalidEvent):
            source.skip(str(found))
        else:
            source.refuse(found)


def _checked(value: Any, size: int) -> Event | InvalidEvent | Any:
    """The event, or the error if it is invalid. A value that is no object is returned as it is."""
    if type(value) is not dict:
        return value
    if (size := size or _size_of(value)) > MAX_EVENT_BYTES:
        return InvalidEvent(f"the event is {size} bytes; the limit is {MAX_EVENT_BYTES}")
    try:
        return event_from(cast("Record", value))
    except InvalidEvent as error:
        return error


def _ahead(items: Iterator[T]) -> Iterator[T]:
    """Read a few items ahead, which is a tenth faster than parsing and judging one at a time."""
    while True:
        some: list[T] = []
        try:
            some.extend(islice(items, _AHEAD))
        finally:  # what was read before an error is not lost
            yield from some
        if not some:
            return


def _size_of(value: Any) -> int:
    try:
        return len(orjson.dumps(value))
    except orjson.JSONEncodeError:
        return 0  # it is nested too deep, and validation will say so


FORMAT = Format("events", _recognises, _read)

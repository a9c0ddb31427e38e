"""Loopwarden's own events, which are held to the same rules as on the events topic."""

import os
from collections.abc import Iterator
from itertools import islice
from typing import Any, TypeVar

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
    for values in _in_batches(source.values, _AHEAD if os.path.isfile(source.path) else 1):
        for number, found in [(number, _checked(value, size)) for number, value, size in values]:
            source.number = number
            if isinstance(found, Event):
                yield found
            elif isinstance(found, InvalidEvent):
                source.skip(str(found))
            else:
                source.refuse(found)


def _checked(value: Any, size: int) -> Event | InvalidEvent | Any:
    """The event, or the error if it is invalid. A value that is no object is returned as it is."""
    record: Any = value  # `cast` would cost a call for each event
    if type(value) is not dict:
        return value
    if (size := size or _size_of(record)) > MAX_EVENT_BYTES:
        return InvalidEvent(f"the event is {size} bytes; the limit is {MAX_EVENT_BYTES}")
    try:
        return event_from(record)
    except InvalidEvent as error:
        return error


def _in_batches(items: Iterator[T], size: int) -> Iterator[list[T]]:
    """Parsing, validating and judging are each faster on several events in a row."""
    while True:
        batch: list[T] = []
        try:
            batch.extend(islice(items, size))
        finally:  # what was read before an error is not lost
            yield batch
        if not batch:
            return


def _size_of(value: Any) -> int:
    try:
        return len(orjson.dumps(value))
    except orjson.JSONEncodeError:
        return 0  # it is nested too deep, and validation will say so


FORMAT = Format("events", _recognises, _read)

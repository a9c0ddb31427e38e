"""Events and decisions to and from JSON bytes."""

from datetime import UTC, datetime
from functools import cache
from typing import Any, cast

import msgspec
import orjson
from msgspec import inspect

from .decisions import Decision
from .errors import InvalidDecision, InvalidEvent
from .events import CONTENT_FIELDS, EVENT_TYPES, LAST_TS, Event, SessionStart

MAX_EVENT_BYTES = 8 * 2**20
MAX_NESTING = 250
# The years 2000 to 2100. A number between these and `LAST_TS` might be in either unit.
FIRST_MILLISECONDS, LAST_MILLISECONDS = 946_684_800_000, 1000 * LAST_TS

# By type, the fields that may be nested to any depth.
_NESTED = CONTENT_FIELDS | {SessionStart: ("contract",)}
_HINTS = {
    "`$.v`": " (this release reads version 1)",
    "`$.ts`": " (`ts` is epoch seconds, epoch milliseconds from 2000 to 2100, or ISO 8601)",
    "`$.status`": " (`status` is ok or error)",
    "`$.outcome`": " (`outcome` is success, failure or stopped)",
}


def encode(message: Event | Decision) -> bytes:
    """One line of JSON, without the newline."""
    return orjson.dumps(msgspec.to_builtins(message))


def decode_event(raw: bytes | None) -> Event:
    """Parse and validate one event, or raise InvalidEvent with the reason."""
    if not raw:
        raise InvalidEvent("the record has no value")
    if len(raw) > MAX_EVENT_BYTES:
        raise InvalidEvent(f"the event is {len(raw)} bytes; the limit is {MAX_EVENT_BYTES}")
    try:
        return event_from(orjson.loads(raw))
    except orjson.JSONDecodeError as error:
        raise InvalidEvent(f"not valid JSON: {error.msg} at character {error.pos}") from None


def event_from(value: object) -> Event:
    """Validate an event that has already been parsed from JSON."""
    if type(value) is not dict:
        raise InvalidEvent(f"expected a JSON object, got {type(value).__name__}")
    fields: dict[str, Any] = value  # pyright: ignore[reportUnknownVariableType]
    name = fields.get("type", "tool_call")
    if type(name) is not str or (kind := EVENT_TYPES.get(name)) is None:
        raise InvalidEvent(f"unknown `type` {name!r:.80}; expected one of {', '.join(EVENT_TYPES)}")
    if type(fields.get("ts")) is str:
        fields = {**fields, "ts": parse_time(fields["ts"])}
    for key in _NESTED[kind]:
        if key in fields and type(fields[key]) is not str:
            _check_nesting(key, fields[key])
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        place = str(error).rpartition(" - at ")[2]
        if place == "`$.run_id`":  # format 1 lets a sender use this name for anything
            return event_from(fields | {"run_id": None})
        if changes := _whole_numbers(fields, kind) | _time_in_seconds(fields.get("ts")):
            return event_from(fields | changes)
        raise InvalidEvent(f"{error!s:.300}{_HINTS.get(place, '')}") from None


def decode_decision(raw: bytes) -> Decision:
    """Parse and validate one decision, or raise InvalidDecision with the reason."""
    try:
        return msgspec.convert(orjson.loads(raw), Decision)
    except (orjson.JSONDecodeError, msgspec.ValidationError) as error:
        raise InvalidDecision(f"not a decision: {error!s:.300}") from None


def parse_time(text: str) -> float:
    """ISO 8601 as epoch seconds. A time with no zone is UTC."""
    try:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        raise InvalidEvent(f"`ts` is {text!r:.80}; expected epoch seconds or ISO 8601") from None


def _time_in_seconds(ts: object) -> dict[str, Any]:
    """The field anew, if it is in milliseconds."""
    if isinstance(ts, int | float) and FIRST_MILLISECONDS <= ts <= LAST_MILLISECONDS:
        return {"ts": ts / 1000}
    return {}


def _whole_numbers(fields: dict[str, Any], kind: type[msgspec.Struct]) -> dict[str, Any]:
    """The fields that change if 3.0 is read as 3 wherever a whole number belongs."""
    changes: dict[str, Any] = {}
    for name, expected in _whole_number_fields(kind):
        value = fields.get(name)
        if expected is int:
            if type(value) is float and value.is_integer():
                changes[name] = int(value)
        elif type(value) is dict:
            inner = cast("dict[str, Any]", value)
            if inner_changes := _whole_numbers(inner, expected):
                changes[name] = inner | inner_changes
    return changes


@cache
def _whole_number_fields(kind: type[msgspec.Struct]) -> list[tuple[str, Any]]:
    """Each name with `int`, or with the type of an object that may hold such fields."""
    found: list[tuple[str, Any]] = []
    for field in cast("inspect.StructType", inspect.type_info(kind)).fields:
        for option in getattr(field.type, "types", [field.type]):
            match option:
                case inspect.IntType() | inspect.LiteralType(values=[int(), *_]):
                    found.append((field.name, int))
                case inspect.StructType():
                    found.append((field.name, option.cls))
                case _:
                    pass
    return found


def _check_nesting(key: str, value: object) -> None:
    # orjson reads deeper than it writes (255 levels). The padding leaves room for envelopes.
    try:
        orjson.dumps([[[[[value]]]]])
    except orjson.JSONEncodeError as error:
        raise InvalidEvent(f"`{key}` is not JSON of up to {MAX_NESTING} levels: {error}") from None

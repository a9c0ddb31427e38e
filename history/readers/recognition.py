"""Which format a file is in, by its first records."""

from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from itertools import chain, islice
from typing import Any, cast

from .content import fields
from .events import FORMAT as EVENTS
from .formats import FORMATS, PROTOBUF
from .source import Format, Record, Source, Unreadable
from .values import Damaged, Parsed

_RECORDS_TO_RECOGNISE = 500


class NoRuns(Exception):
    """The file is of a known kind that holds no events, or is empty."""


class Unknown(Unreadable):
    """The file is of no known format, or too damaged to tell."""


def recognise(source: Source, expected: bool) -> Format:
    head: list[Parsed] = []
    resembled: Format | None = None
    for parsed in islice(source.values, _RECORDS_TO_RECOGNISE):
        head.append(parsed)
        value = parsed[1].salvage() if type(parsed[1]) is Damaged else parsed[1]
        if type(value) is bytes:
            found = PROTOBUF
            break
        if type(value) is not dict:
            continue
        record = cast("Record", value)
        if found := next((each for each in FORMATS if each.recognises(record)), None):
            break
        resembled = resembled or next((each for each in FORMATS if each.resembles(record)), None)
    else:
        found = resembled if head or not expected else EVENTS  # an empty file has no events
    if found:
        source.values = chain(head, source.values)
        return found
    if not head or _is_about_runs(head[0][1]):
        raise NoRuns
    raise Unknown(_fault(head[0][1], head[-1][1]))


def _fault(first: Any, last: Any) -> str:
    if isinstance(last, Damaged) and not last.text:  # the whole file is, and not one line of it
        return f"it is {last.reason}"
    if isinstance(first, Damaged) and first.text.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        return "it is UTF-16 text. Expected UTF-8; save it as that"
    if isinstance(first, Damaged):
        found = f"it is {first.reason}"
    elif isinstance(first, dict):
        keys = ", ".join(islice(cast("Record", first), 8))
        found = f"its first record has the keys {keys:.200}"
    else:
        found = f"it holds a {type(first).__name__} where an object belongs"
    names = ", ".join(dict.fromkeys(each.name for each in FORMATS))
    return f"unknown format: {found}. Expected UTF-8 JSON in one of: {names}"


def _is_about_runs(value: Any) -> bool:
    """A label, or a line of the pattern catalog."""
    keys = fields(value).keys()
    return keys >= {"session_id", "outcome"} or keys >= {"pattern", "seqs"}

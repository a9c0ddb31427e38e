"""Langfuse's observations: a downloaded trace, pages of its API, or the rows of an export.

Observations are spans, and are read as such.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from cachetools import FIFOCache

from ...schemas.events import Event
from .api_message import spelled
from .content import fields, objects
from .otlp import MOST_SORTED, events_of
from .source import Format, Record, Source, Unreadable

if TYPE_CHECKING:
    from .otlp_spans import Span

_LISTS = ("data", "traces", "observations")
_DEPTH = 3  # a session, its trace's download, the trace, and in that an observation
_MOST_TRACES = 200_000
_SIGNS_OF_TRACE = ("htmlPath", "html_path", "bookmarked")


def recognises(record: Record) -> bool:
    return any(_is_observation(each) or _is_trace(each) for each in _records_in(record))


def read(source: Source) -> Iterator[Event]:
    return events_of(_Export(source).batches(), source)


def _is_observation(record: Record) -> bool:
    kind = record.get("type")
    has_place = spelled(record, "traceId") and spelled(record, "startTime") and record.get("id")
    return bool(has_place) and type(kind) is str and kind.isupper()


def _is_trace(record: Record) -> bool:
    return {"id", "timestamp"} <= record.keys() and not record.keys().isdisjoint(_SIGNS_OF_TRACE)


def _records_in(record: Record, depth: int = _DEPTH) -> Iterator[Record]:
    """The record, and those in it."""
    yield record
    if depth and not _is_observation(record):
        inner = [each for name in _LISTS for each in objects(record.get(name))]
        for each in filter(None, (fields(record.get("trace")), *inner)):
            yield from _records_in(each, depth - 1)


class _Export:
    """Holds many observations at a time, since exports are in no order or have the newest first."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._observations: dict[str, Record] = {}
        self._sessions = FIFOCache[str, object](_MOST_TRACES)  # by trace
        self._names: Record = {}  # of the document, which may come in pieces
        self._is_empty = True

    def batches(self) -> Iterator[list["Span"]]:
        try:
            for record in self._source:
                self._take(record)
                if len(self._observations) >= MOST_SORTED:
                    yield self._spans()
        except Exception:  # what was read before the damage is still of use
            yield self._spans()
            raise
        if self._is_empty:
            raise Unreadable("it has Langfuse traces but no observations; export those instead")
        yield self._spans()

    def _take(self, record: Record) -> None:
        names = {name: record[name] for name in ("id", "sessionId", "session_id") if name in record}
        self._names = self._names | names if self._source.continued else names
        for each in _records_in(self._names | record):
            if _is_observation(each):
                self._add(each)
            elif "level" in each or spelled(each, "startTime"):
                self._source.miss("observation without an id, a trace, a type or a start")
            elif "id" in each and (session := spelled(each, "sessionId")):
                self._sessions[str(each["id"])] = session

    def _add(self, observation: Record) -> None:
        """A download may list it twice, once without its input and output."""
        key = f"{spelled(observation, 'traceId')}:{observation['id']}"
        given = {name: value for name, value in observation.items() if value not in (None, "")}
        self._observations[key] = self._observations.get(key, {}) | given
        self._is_empty = False

    def _spans(self) -> list["Span"]:
        from .langfuse_spans import spans_of

        observations, self._observations = self._observations, {}
        return spans_of(observations.values(), self._sessions, self._source)


FORMAT = Format("langfuse", recognises, read)

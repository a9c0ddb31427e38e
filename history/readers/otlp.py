"""OpenTelemetry spans: OTLP export requests in JSON or protobuf, and Tempo's exports.

The modules that read spans are imported on first use, since protobuf is slow to load.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from ...schemas.events import Event
from ...schemas.wire import MAX_NESTING
from .source import Format, Record, Source, Unreadable

if TYPE_CHECKING:
    from .otlp_events import ExportedEvents
    from .otlp_spans import Span

MOST_SORTED = 20_000  # spans of one document that are held at a time


def recognises(record: Record) -> bool:
    return type(record.get("resourceSpans", record.get("batches"))) is list


def read(source: Source) -> Iterator[Event]:
    return events_of(_json_batches(source), source)


def read_protobuf(data: bytes, source: Source) -> Iterator[Event]:
    from .otlp_spans import InvalidSpans, spans_from_protobuf

    try:
        return events_of([spans_from_protobuf(data)], source)
    except InvalidSpans as error:
        raise Unreadable(str(error)) from None


def _json_batches(source: Source) -> Iterator[list["Span"]]:
    """The spans of each line or document together, so that they can be put in order."""
    from .otlp_spans import InvalidSpans, spans_from_json

    for _, pieces in groupby(source, lambda _: source.number):
        spans: list[Span] = []
        for piece in pieces:
            try:
                spans += spans_from_json(piece)
            except InvalidSpans as error:
                source.skip(str(error))
            if len(spans) >= MOST_SORTED:
                yield spans
                spans = []
        yield spans


def events_of(batches: Iterable[list["Span"]], source: Source) -> Iterator[Event]:
    warned = False
    for batch in _read_batches(batches, source):
        source.counts.skipped -= batch.spans
        for refusal in batch.refusals:
            source.skip(refusal)
        if batch.warning and not warned:
            source.warn(batch.warning)
            warned = True
        yield from batch.events


def _read_batches(batches: Iterable[list["Span"]], source: Source) -> Iterator["ExportedEvents"]:
    from .otlp_events import SpanEvents

    reader = SpanEvents()
    try:
        for spans in batches:
            source.counts.skipped += len(spans)  # until they give events
            yield reader.read(spans)
    except RecursionError:
        raise Unreadable(f"a span is nested more than {MAX_NESTING} levels deep") from None
    except Exception:  # what was read before the damage is still of use
        yield reader.finish()
        raise
    yield reader.finish()


FORMAT = Format("otlp", recognises, read)

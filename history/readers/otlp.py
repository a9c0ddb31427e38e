"""OpenTelemetry spans: OTLP export requests in JSON or protobuf, and Tempo's exports.

The modules that read spans are imported on first use, since protobuf is slow to load.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import TYPE_CHECKING

from ...schemas.events import Event, UserTurn
from .source import Format, Record, Source, Unreadable

if TYPE_CHECKING:
    from .otlp_spans import Span

_MOST_SORTED = 20_000  # spans of one document that are held at a time


def recognises(record: Record) -> bool:
    return type(record.get("resourceSpans", record.get("batches"))) is list


def read(source: Source) -> Iterator[Event]:
    return _events(_json_batches(source), source)


def read_protobuf(data: bytes, source: Source) -> Iterator[Event]:
    from .otlp_spans import InvalidSpans, spans_from_protobuf

    try:
        return _events([spans_from_protobuf(data)], source)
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
            if len(spans) >= _MOST_SORTED:
                yield spans
                spans = []
        yield spans


def _events(batches: Iterable[list["Span"]], source: Source) -> Iterator[Event]:
    from .otlp_events import SpanEvents

    reader, warned = SpanEvents(), False
    for spans in chain(batches, [None]):
        batch = reader.read_waiting() if spans is None else reader.read(spans)
        reader.delivered(batch.events)
        used = sum(type(event) is not UserTurn for event in batch.events)
        source.counts.skipped += len(spans or ()) - used - len(batch.refusals)
        for refusal in batch.refusals:
            source.skip(refusal)
        if batch.warning and not warned:
            source.warn(batch.warning)
            warned = True
        yield from batch.events


FORMAT = Format("otlp", recognises, read)

"""Tool spans as events, each with the tokens of the model calls that led to it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from cachetools import FIFOCache

from ...schemas.errors import InvalidEvent
from ...schemas.events import Event, ToolCall
from ...schemas.wire import event_from
from . import otlp_dialects as dialects
from .otlp_spans import Span

_TRACES = 20_000  # remembered at once
_MODEL_CALLS = 64  # of each
_DELIVERED = 100_000


@dataclass(slots=True)
class _ModelCall:
    start: int
    parent_id: str
    tokens: int
    cost_usd: float
    charged_to: str | None = None  # the id of a tool span


@dataclass(slots=True)
class ExportedCalls:
    """What one export request held."""

    calls: list[Event] = field(default_factory=list[Event])
    refusals: list[str] = field(default_factory=list[str])  # one for each unusable tool span

    @property
    def warning(self) -> str | None:
        if all(call.args is not None for call in self.calls if isinstance(call, ToolCall)):
            return None
        return (
            "some tool spans have no arguments, so their repeats cannot be seen; "
            "switch on content capture in the instrumentation"
        )


class SpanCalls:
    """Reads one batch of spans after another.

    It never waits for a parent span, which ends last and so is exported last. A batch that is
    read again gives the same calls, until they are marked as `delivered`.
    """

    def __init__(self) -> None:
        self._model_calls = FIFOCache[str, dict[str, _ModelCall]](_TRACES)  # by trace, then span
        self._delivered = FIFOCache[str, None](_DELIVERED)

    def read(self, spans: Iterable[Span]) -> ExportedCalls:
        tool_spans: dict[str | int, Span] = {}
        for span in sorted(spans, key=lambda span: span.start):
            if dialects.is_tool_call(span):
                if _event_id(span) not in self._delivered:
                    tool_spans.setdefault(_event_id(span) or len(tool_spans), span)
            elif dialects.is_model_call(span):
                self._note_model_call(span)
        batch = ExportedCalls()
        for span in tool_spans.values():
            try:
                batch.calls.append(self._call(span))
            except InvalidEvent as error:
                batch.refusals.append(f"span {span.span_id or span.name!r:.80}: {error}")
        return batch

    def delivered(self, calls: Iterable[Event]) -> None:
        """Leave these out of later batches."""
        self._delivered.update((call.id, None) for call in calls if call.id)

    def _call(self, span: Span) -> Event:
        causes = self._charge(span)
        return event_from(
            dialects.call_fields(span)
            | {
                "id": _event_id(span),
                "ts": (span.start or span.end) / 1e9 or None,
                "tokens": sum(cause.tokens for cause in causes) or None,
                "cost_usd": sum(cause.cost_usd for cause in causes) or None,
            }
        )

    def _note_model_call(self, span: Span) -> None:
        calls = self._model_calls.get(span.trace_id, {})
        calls.setdefault(
            span.span_id, _ModelCall(span.start, span.parent_id, *dialects.usage(span))
        )
        self._model_calls[span.trace_id] = calls  # also makes it the last to be evicted

    def _charge(self, tool_span: Span) -> list[_ModelCall]:
        """The model calls since the last tool call. One that wraps another repeats its tokens."""
        calls = self._model_calls.get(tool_span.trace_id, {})
        earlier = {name: call for name, call in calls.items() if call.start < tool_span.start}
        wrappers = {call.parent_id for call in earlier.values()}
        causes = [
            call
            for name, call in earlier.items()
            if name not in wrappers and call.charged_to in (None, tool_span.span_id)
        ]
        for call in causes:
            call.charged_to = tool_span.span_id
        for name in list(earlier)[:-_MODEL_CALLS]:
            del calls[name]
        return causes


def _event_id(span: Span) -> str | None:
    return f"{span.trace_id}:{span.span_id}" if span.trace_id and span.span_id else None

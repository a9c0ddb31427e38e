"""One request to a model often has nested spans, such as a framework's and an SDK's."""

from dataclasses import replace

from cachetools import FIFOCache

from . import otlp_dialects as dialects
from .otlp_spans import Span

_REMEMBERED = 100_000

_Key = tuple[str, str]  # a trace and a span


class Wrappers:
    """Keeps the innermost model spans, which end first and so are exported first."""

    def __init__(self) -> None:
        self._wraps_usage = FIFOCache[_Key, bool](_REMEMBERED)  # for each span with a model inside
        self._kept = FIFOCache[_Key, None](_REMEMBERED)

    def innermost(self, spans: list[Span]) -> list[Span]:
        """A batch's model spans, each with what only the spans around it say."""
        by_key = {(span.trace_id, span.span_id): span for span in spans if span.span_id}
        models = [span for span in spans if dialects.is_model_call(span)]
        for span in spans:
            key = span.trace_id, span.span_id
            if dialects.is_model_call(span) or key in self._wraps_usage:
                has_usage = self._wraps_usage.get(key) or dialects.has_usage(span)
                for outer in _keys_around(span, by_key):
                    self._wraps_usage[outer] = has_usage or self._wraps_usage.get(outer, False)
        kept: list[Span] = []
        merged: set[_Key] = set()
        for span in sorted(models, key=lambda span: span.start, reverse=True):
            around = _keys_around(span, by_key)
            key = span.trace_id, span.span_id
            if key not in self._wraps_usage and self._kept.keys().isdisjoint(around):
                kept.append(self._merged(span, [by_key[k] for k in around if k in by_key], merged))
        kept += self._late_usage(models, merged)
        self._kept.update(((span.trace_id, span.span_id), None) for span in kept if span.span_id)
        return kept[::-1]

    def _merged(self, span: Span, around: list[Span], merged: set[_Key]) -> Span:
        """A wrapper of several requests describes the last, and may sum the usage of all."""
        for outer in filter(dialects.is_model_call, around):
            key = outer.trace_id, outer.span_id
            more = dialects.identity_in(outer) if key in merged else outer.attributes
            usage = dialects.usage_in(outer) if key not in merged else {}
            attributes = {name: more[name] for name in more if name not in usage} | span.attributes
            if not self._wraps_usage.get(key):
                attributes |= usage
            merged.add(key)
            span = replace(span, attributes=attributes)
        return span

    def _late_usage(self, models: list[Span], merged: set[_Key]) -> list[Span]:
        """Wrappers that alone know the usage of a request from an earlier batch."""
        return [
            replace(span, attributes=dialects.identity_in(span) | dialects.usage_in(span))
            for span in models
            if (key := (span.trace_id, span.span_id)) not in merged
            and self._wraps_usage.get(key) is False
            and dialects.has_usage(span)
        ]


def _keys_around(span: Span, by_key: dict[_Key, Span]) -> list[_Key]:
    """Its parent, and so on outwards. What a tool or a subagent asks is another request."""
    keys: dict[_Key, None] = {}
    inner: Span | None = span
    while inner and inner.parent_id and not dialects.is_tool_or_agent(inner):
        if (key := (inner.trace_id, inner.parent_id)) in keys:
            break
        keys[key] = None
        inner = by_key.get(key)
    return [*keys]

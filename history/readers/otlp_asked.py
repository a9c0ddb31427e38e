"""Calls that have no tool span, and are known only from the model's replies and requests."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .api_message import Call, Result
from .otlp_dialects import digest_of_args
from .otlp_messages import Exchange
from .otlp_spans import Span
from .source import Record

_RECENT = 256  # calls
_MOST_OPEN = 100  # replies


class _Reply(NamedTuple):
    trace_id: str
    start: int
    opening: int | None
    calls: list[tuple[Call, Record]]  # each with the fields of its event


class _Seen(NamedTuple):
    id: Any
    tool: Any
    time: int | None  # when a tool span began, or by when a call with no span was over


@dataclass(slots=True)
class AskedCalls:
    """Pairs the calls that a session's replies ask for with its tool spans, in either order.

    A call is made into an event only if no span has come for it by the agent's next request.
    """

    has_tool_spans: bool = False
    _open: list[_Reply] = field(default_factory=list[_Reply])
    _spans: deque[_Seen] = field(default_factory=lambda: deque[_Seen](maxlen=_RECENT))
    _counted: deque[_Seen] = field(default_factory=lambda: deque[_Seen](maxlen=_RECENT))

    def add_span(self, call_id: Any, tool: Any, start: int) -> bool:
        """False if it comes late, and its call has been counted."""
        self.has_tool_spans = True
        for call in self._counted:
            fits = call.tool == tool if call.time is None else start < call.time
            if fits or (call_id and call_id == call.id):
                self._counted.remove(call)
                return False
        self._spans.append(_Seen(call_id, tool, start))
        return True

    def add_reply(self, span: Span, exchange: Exchange, turn: Record) -> list[Record]:
        """Returns the calls of the oldest reply, if too many have had no answer."""
        common = {name: turn[name] for name in ("session_id", "agent")}
        common["ts"] = max(span.start, span.end) / 1e9 or None
        calls = [
            (call, common | {"id": turn["id"] and f"{turn['id']}:{number}"})
            for number, call in enumerate(exchange.calls)
        ]
        if calls:
            self._open.append(_Reply(span.trace_id, span.start, exchange.opening, calls))
        return self._unanswered(self._open[:-_MOST_OPEN])

    def answered_by(self, span: Span, exchange: Exchange) -> list[Record]:
        """The calls that this request follows. One from a tool or a subagent follows none."""
        ids = {result.call_id for result in exchange.results if result.call_id}
        records: list[Record] = []
        for reply in [each for each in self._open if each.start <= span.start]:
            if reply.opening == exchange.opening or any(call.id in ids for call, _ in reply.calls):
                results = self._results(reply, exchange)
                records += self._close(reply, results, span.start)
        return records

    def end(self, trace_id: str | None = None) -> list[Record]:
        """The calls, of one trace or of all, that no request will follow."""
        return self._unanswered([each for each in self._open if trace_id in (None, each.trace_id)])

    def _unanswered(self, replies: list[_Reply]) -> list[Record]:
        """Repeats get no arguments: a classifier may give its answer as the same call each time."""
        records = [record for reply in replies for record in self._close(reply, {}, None)]
        seen: set[object] = set()
        for record in records:
            if (call := (record["tool"], digest_of_args(record["args"]))) in seen:
                record["args"] = None
            seen.add(call)
        return records

    def _results(self, reply: _Reply, exchange: Exchange) -> dict[int, Result]:
        """By the position of the call. Some agents send a result as the user's text."""
        results = exchange.results
        if not (results or self.has_tool_spans) and exchange.has_history and len(reply.calls) == 1:
            return {0: Result(exchange.last_text)} if exchange.ends_with_user else {}
        numbers = {call.id: number for number, (call, _) in enumerate(reply.calls) if call.id}
        by_id = {numbers[each.call_id]: each for each in results if each.call_id in numbers}
        return by_id or dict(enumerate(results))

    def _close(self, reply: _Reply, results: dict[int, Result], time: int | None) -> list[Record]:
        """Where tools have spans, a call with neither a span nor a result was never run."""
        self._open = [each for each in self._open if each is not reply]
        records: list[Record] = []
        for number in self._without_spans([call for call, _ in reply.calls]):
            (call, common), result = reply.calls[number], results.get(number)
            if result or not self.has_tool_spans:
                self._counted.append(_Seen(call.id, call.tool, time))
                outcome = {"output": result.output, "status": result.status} if result else {}
                records.append(common | {"tool": call.tool, "args": call.args} | outcome)
        return records

    def _without_spans(self, calls: list[Call]) -> list[int]:
        """Pairs by id, then by tool, then with any span: the two sides may differ in both."""
        left = [*range(len(calls))]
        for fits in (_has_same_id, _has_same_tool, None):
            for number in [*left]:
                found = (each for each in self._spans if not fits or fits(calls[number], each))
                if span := next(found, None):
                    self._spans.remove(span)
                    left.remove(number)
        return left


def _has_same_id(call: Call, span: _Seen) -> bool:
    return bool(call.id) and call.id == span.id


def _has_same_tool(call: Call, span: _Seen) -> bool:
    return call.tool == span.tool

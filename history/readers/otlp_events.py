"""Tool spans and model spans as events, in order and each once."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from cachetools import FIFOCache, LRUCache

from ...schemas.errors import InvalidEvent
from ...schemas.events import Event, ToolCall
from ...schemas.wire import event_from
from . import otlp_dialects as dialects
from .otlp_messages import exchange_in
from .otlp_spans import Span
from .otlp_turns import Conversation
from .otlp_wrappers import Wrappers
from .source import Record

_REMEMBERED = 20_000  # traces, and sessions
_DELIVERED = 200_000
_WAITING = 1000  # model spans
_UNDELIVERED_BYTES = 2**26


@dataclass(slots=True)
class ExportedEvents:
    """What one export request held."""

    events: list[Event] = field(default_factory=list[Event])
    refusals: list[str] = field(default_factory=list[str])  # one for each unusable span

    @property
    def warning(self) -> str | None:
        if all(call.args is not None for call in self.events if isinstance(call, ToolCall)):
            return None
        return (
            "some tool spans have no arguments, so their repeats cannot be seen; "
            "switch on content capture in the instrumentation"
        )


class _Caller(NamedTuple):
    session: str | None
    agent: str | None


class SpanEvents:
    """Reads one batch of spans after another.

    It never waits for a parent span, which ends last and so is exported last. A batch that is
    read again gives the same events, until they are marked as `delivered`.
    """

    def __init__(self) -> None:
        self._wrappers = Wrappers()
        self._sessions = LRUCache[str, str](_REMEMBERED)  # by trace
        self._callers = LRUCache[str, _Caller](_REMEMBERED)  # by trace: of its latest tool span
        self._conversations = LRUCache[str, Conversation](_REMEMBERED)
        self._waiting = FIFOCache[str, Span](_WAITING)  # by trace
        self._undelivered = FIFOCache[str, list[Record]](_UNDELIVERED_BYTES, _size)
        self._delivered = FIFOCache[str, None](_DELIVERED)

    def read(self, spans: Iterable[Span]) -> ExportedEvents:
        unique: dict[str | int, Span] = {}
        for span in spans:
            unique.setdefault(_event_id(span) or len(unique), span)
        for trace in {span.trace_id for span in unique.values()} & self._waiting.keys():
            unique.setdefault(_event_id(self._waiting[trace]) or "", self._waiting[trace])
        every = sorted(unique.values(), key=lambda span: span.start)
        calls = [*filter(dialects.is_tool_call, every)]
        for span in calls:
            self._callers.setdefault(span.trace_id, _caller(span))
        for span in every:
            if span.trace_id and (session := dialects.named_session(span)):
                self._sessions.setdefault(span.trace_id, session)
        turns = self._without_waiting(self._wrappers.innermost(every), every)
        return self._events(sorted([*turns, *calls], key=lambda span: span.start))

    def read_waiting(self) -> ExportedEvents:
        """The turns that wait for a span that will not come."""
        return self._events([*self._waiting.values()])

    def delivered(self, events: Iterable[Event]) -> None:
        """Leave these out of later batches."""
        for name in (event.id for event in events if event.id):
            self._delivered[name] = None
            self._undelivered.pop(name, None)
            trace = name.partition(":")[0]
            if trace in self._waiting and _event_id(self._waiting[trace]) == name:
                del self._waiting[trace]

    def _without_waiting(self, turns: list[Span], spans: list[Span]) -> list[Span]:
        """A trace's first turn, if it names no session, waits for the call that it asks for."""
        ended = {span.trace_id for span in spans if not span.parent_id}
        counts = Counter(span.trace_id for span in turns)
        ready: list[Span] = []
        for span in turns:
            trace = span.trace_id
            is_placed = trace in ended or trace in self._sessions or trace in self._callers
            is_alone = counts[trace] == 1 and _event_id(span)
            if not is_placed and is_alone and exchange_in(span.attributes).asks_for_calls:
                self._waiting[trace] = span
            else:
                ready.append(span)
        return ready

    def _events(self, spans: list[Span]) -> ExportedEvents:
        batch = ExportedEvents()
        for span in spans:
            if _event_id(span) not in self._delivered:
                try:
                    batch.events += [*map(event_from, self._records(span))]
                except InvalidEvent as error:
                    batch.refusals.append(f"span {span.span_id or span.name!r:.80}: {error}")
        return batch

    def _records(self, span: Span) -> list[Record]:
        """A span changes its conversation once, however often it is read."""
        name = _event_id(span)
        common: Record = {"id": name, "ts": (span.start or span.end) / 1e9 or None}
        if dialects.is_tool_call(span):
            call = dialects.call_fields(span) | common
            if name not in self._undelivered:
                self._callers[span.trace_id] = _caller(span)
                self._conversation(call["session_id"]).add_call()
                if name:
                    self._undelivered[name] = []
            return [call]
        if name and name in self._undelivered:
            return self._undelivered[name]
        caller = self._callers.get(span.trace_id, _Caller(None, None))
        session = self._session_of_turn(span, caller.session)
        names = {"session_id": session, "agent": dialects.agent_of(span, caller.agent)}
        turn = dialects.turn_fields(span) | common | names
        records = self._conversation(session).add_turn(span, exchange_in(span.attributes), turn)
        if name:
            self._undelivered[name] = records
        return records

    def _session_of_turn(self, span: Span, of_calls: str | None) -> str:
        """That of the calls in its trace, even if only one of the two kinds of span names it."""
        trace, named = span.trace_id, dialects.named_session(span)
        if not trace:
            return named or ""
        if of_calls == trace:
            return trace
        return named or of_calls or self._sessions.setdefault(trace, trace)

    def _conversation(self, session: str) -> Conversation:
        return self._conversations.setdefault(session, Conversation())


def _caller(span: Span) -> _Caller:
    return _Caller(dialects.session_of(span), dialects.agent_of(span))


def _event_id(span: Span) -> str | None:
    return f"{span.trace_id}:{span.span_id}" if span.trace_id and span.span_id else None


def _size(records: list[Record]) -> int:
    return 1000 + sum(len(record.get("text") or "") for record in records)

"""Tool spans and model spans as events, in order and each once."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from cachetools import LRUCache

from ...schemas.errors import InvalidEvent
from ...schemas.events import Event, ToolCall
from ...schemas.wire import event_from
from . import otlp_dialects as dialects
from .content import REMEMBERED
from .otlp_messages import exchange_in
from .otlp_spans import Span
from .otlp_tree import Node, Tree
from .otlp_turns import Conversation
from .otlp_twins import Twins
from .otlp_waiting import Step, Waiting
from .otlp_wrappers import Wrappers
from .source import Record


@dataclass(slots=True)
class ExportedEvents:
    """What one batch of spans gave."""

    events: list[Event] = field(default_factory=list[Event])
    refusals: list[str] = field(default_factory=list[str])  # one for each unusable span
    spans: int = 0  # that gave events or were refused, from this batch or an earlier one

    @property
    def warning(self) -> str | None:
        if all(call.args is not None for call in self.events if isinstance(call, ToolCall)):
            return None
        return (
            "some tool spans have no arguments, so their repeats cannot be seen; "
            "switch on content capture in the instrumentation"
        )

    def add(self, records: list[Record], place: str) -> None:
        for record in records:
            try:
                self.events.append(event_from(record))
            except InvalidEvent as error:
                if record.get("type") != "user_turn":  # the event after it fails alike
                    self.refusals.append(f"span {place!r:.80}: {error}")


class _Asker(NamedTuple):
    session: str
    opening: int | None


@dataclass(slots=True)
class _Trace:
    session: str | None = None  # the latest that any of its spans names
    caller: str | None = None  # the agent that its latest tool span names
    asker: _Asker | None = None  # its latest model span
    outer_agent: Node | None = None
    awaits_session: bool = True
    sessions: deque[str] = field(default_factory=lambda: deque[str](maxlen=100))  # of its steps


class SpanEvents:
    """Reads one batch of spans after another. A span that comes again is ignored.

    A span may wait for a later batch: for one that names its session, or for the span of the MCP
    client that called it. `now` is in seconds, on any clock.
    """

    def __init__(self) -> None:
        self._tree, self._wrappers, self._waiting = Tree(), Wrappers(), Waiting()
        self._twins = Twins(self._tree)
        self._traces = LRUCache[str, _Trace](REMEMBERED)
        self._conversations = LRUCache[str, Conversation](REMEMBERED)
        self._askers = LRUCache[object, _Asker](REMEMBERED)  # by the id of a call

    def read(self, spans: Iterable[Span], now: float = 0) -> ExportedEvents:
        ordered = sorted(spans, key=lambda span: span.start)
        fresh = [(span, self._add(span)) for span in ordered if span not in self._tree]
        steps: dict[str, list[Step]] = {span.trace_id: [] for span, _ in fresh}
        for step in self._steps(fresh, now):
            self._twins.add(step)
            steps[step.span.trace_id].append(step)
        batch = self._release(steps, now)
        for span, _ in fresh:
            if not span.parent_id and not dialects.is_model_call(span):
                self._end_trace(span, batch)
        return _in_order(batch)

    def read_overdue(self, now: float) -> ExportedEvents:
        """The spans that have waited long enough."""
        return _in_order(self._release({name: [] for name in self._waiting.overdue(now)}, now))

    def finish(self) -> ExportedEvents:
        """All that is left, when no more spans will come."""
        batch = self.read_overdue(math.inf)
        for session, conversation in [*self._conversations.items()]:
            batch.add(conversation.asked.end(), session)
        return _in_order(batch)

    def _add(self, span: Span) -> Node:
        node, trace = self._tree.add(span), self._trace(span.trace_id)
        trace.session = trace.session or node.session
        trace.awaits_session &= bool(span.parent_id and span.trace_id)
        if node.tool is not None or dialects.is_model_call(span):
            self._tree.share_names(span.trace_id, node, replace=False)
        elif node.is_agent and node.agent:
            outer = trace.outer_agent
            trace.outer_agent = outer if outer and outer.start <= node.start else node
        return node

    def _steps(self, fresh: list[tuple[Span, Node]], now: float) -> Iterable[Step]:
        for span in self._wrappers.innermost([span for span, _ in fresh]):
            exchange = exchange_in(span.attributes)
            yield Step(span, Node.of(span), dialects.turn_fields(span), exchange, now)
        for span, node in fresh:
            if node.tool is not None:
                yield Step(span, node, dialects.call_fields(span), None, now)

    def _release(self, arrivals: dict[str, list[Step]], now: float) -> ExportedEvents:
        """The events of these traces' steps, new or waiting, but for those that must wait."""
        ready: list[Step] = []
        for trace_id, new in arrivals.items():
            steps = self._twins.without_twins(self._waiting.take(trace_id) + new)
            waiting = self._must_wait(self._trace(trace_id), steps, now)
            ready += (step for step in steps if step not in waiting)
            ready += self._waiting.put(trace_id, [step for step in steps if step in waiting])
        batch = ExportedEvents()
        for step in sorted(ready, key=lambda step: (step.span.start, step.exchange is None)):
            records = self._records(step)
            batch.spans += bool(records)
            batch.add(records, step.span.span_id or step.span.name)
        return batch

    def _must_wait(self, trace: _Trace, steps: list[Step], now: float) -> set[Step]:
        """A session that is named at all is named by the trace's second step, or by its root."""
        for_outer = {s for s in steps if s.deadline > now and self._twins.may_get_outer(s)}
        for_session = [s for s in steps if s not in for_outer and self._lacks_session(trace, s)]
        is_overdue = any(step.deadline <= now for step in for_session)
        if is_overdue or _has_second_step([s for s in for_session if not dialects.is_adk(s.span)]):
            trace.awaits_session = False
        return for_outer.union(for_session) if trace.awaits_session else for_outer

    def _lacks_session(self, trace: _Trace, step: Step) -> bool:
        """ADK names it on the model span that ends just after each call, in a subagent too."""
        near = self._tree.nearest("session", step.span.trace_id, step.node)
        return not (near or (trace.session and not dialects.is_adk(step.span)))

    def _records(self, step: Step) -> list[Record]:
        span, node, trace = step.span, step.node, self._trace(step.span.trace_id)
        self._tree.share_names(span.trace_id, node, replace=True)
        family = [self._session_of(step, trace), *dialects.subagents_around(span)]
        session = "/".join(family)  # a subagent inherits its caller's name for the session
        if session not in trace.sessions:
            trace.sessions.append(session)
        conversation = self._conversations.setdefault(session, Conversation())
        agent = self._tree.nearest("agent", span.trace_id, node) or (step.exchange and trace.caller)
        record = step.fields | {
            "session_id": session,
            "parent_session_id": "/".join(family[:-1]) or None,
            "agent": agent or conversation.agent or node.service,
            "id": f"{span.trace_id}:{span.span_id}" if span.trace_id and span.span_id else None,
            "ts": (span.start or span.end) / 1e9 or None,
        }
        if exchange := step.exchange:
            trace.asker = _Asker(session, exchange.opening)
            self._askers.update((call.id, trace.asker) for call in exchange.calls if call.id)
            return conversation.add_turn(span, exchange, record)
        trace.caller = node.agent
        self._tell_asker(step, trace, session)
        return conversation.add_call(span, record) if self._twins.count(step, session) else []

    def _session_of(self, step: Step, trace: _Trace) -> str:
        """With no span around them, an agent's requests are linked only by the ids of calls."""
        trace_id, exchange = step.span.trace_id, step.exchange
        trace.session = step.node.session or trace.session
        session = self._tree.nearest("session", trace_id, step.node) or trace.session
        if not session and exchange and not step.span.parent_id:
            askers = filter(None, (self._askers.get(each.call_id) for each in exchange.results))
            session = next((a.session for a in askers if a.opening == exchange.opening), None)
        return session or trace_id

    def _tell_asker(self, call: Step, trace: _Trace, session: str) -> None:
        """If the reply that asked for a call is in another session, that must not count it too."""
        call_id = dialects.call_id_of(call.span)
        is_unplaced = session == call.span.trace_id
        asker = trace.asker or (self._askers.get(call_id) if is_unplaced else None)
        if asker and asker.session != session and (other := self._conversations.get(asker.session)):
            other.asked.add_span(call_id, call.node.tool, call.span.start)

    def _end_trace(self, root: Span, batch: ExportedEvents) -> None:
        trace = self._trace(root.trace_id)
        for session in sorted(trace.sessions):
            if conversation := self._conversations.get(session):
                if trace.outer_agent:
                    conversation.agent = trace.outer_agent.agent
                batch.add(conversation.asked.end(root.trace_id), root.span_id)

    def _trace(self, trace_id: str) -> _Trace:
        if not trace_id:
            return _Trace(awaits_session=False)
        return self._traces.setdefault(trace_id, _Trace())


def _has_second_step(steps: list[Step]) -> bool:
    calls = [step for step in steps if not step.exchange]
    first = min(calls, key=lambda step: step.span.end, default=None)
    follows_a_call = first and any(
        step.span.start >= max(first.span.start, first.span.end)
        for step in steps
        if step is not first
    )
    return follows_a_call or len(steps) - len(calls) > 1


def _in_order(batch: ExportedEvents) -> ExportedEvents:
    batch.events.sort(key=lambda event: event.ts or 0)
    return batch

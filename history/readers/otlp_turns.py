"""What a session's spans stand for: calls, model turns, and a person's turns between them."""

from collections import deque
from dataclasses import dataclass, field

from . import otlp_dialects as dialects
from .otlp_asked import AskedCalls
from .otlp_messages import Exchange
from .otlp_spans import Span
from .source import Record

_RECENT_TRACES = 32


@dataclass(slots=True)
class Conversation:
    """What a session's earlier spans say about its next one."""

    agent: str | None = None  # as the span around its last run named it
    asked: AskedCalls = field(default_factory=AskedCalls)
    traces: deque[str] = field(default_factory=lambda: deque[str](maxlen=_RECENT_TRACES))
    trace_id: str | None = None  # of the last model span, as are the next two
    request: int | None = None
    failed: bool = False
    is_acting: bool = False  # its reply asked for calls, or a call has come since

    def add_call(self, span: Span, call: Record) -> list[Record]:
        """The call's fields, after those of a `user_turn` if it begins a new run of the agent."""
        if not self.asked.add_span(dialects.call_id_of(span), call["tool"], span.start):
            return []
        was_asked_for = self.is_acting and bool(self.traces) and self.traces[-1] == self.trace_id
        is_in_a_run = bool(span.parent_id) and not dialects.is_mcp(span)
        by_a_person = self._is_new_trace(span) and is_in_a_run and not was_asked_for
        self._remember(span)
        self.is_acting = True
        return [_user_turn(call), call] if by_a_person else [call]

    def add_turn(self, span: Span, exchange: Exchange, turn: Record) -> list[Record]:
        """The turn's fields with its text, after the calls and the `user_turn` that it follows."""
        failed = turn["status"] == "error"
        records = self.asked.answered_by(span, exchange)
        by_a_person = self._a_person_spoke(span, exchange)
        if not failed and (by_a_person or not self._would_mislead(exchange)):
            turn = turn | {"text": exchange.text}
        if by_a_person and self._is_new_trace(span):
            records += self.asked.end()
        self._remember(span)
        self.trace_id, self.request, self.failed = span.trace_id, exchange.request, failed
        self.is_acting = exchange.asks_for_calls
        records += [_user_turn(turn), turn] if by_a_person else [turn]
        return records + self.asked.add_reply(span, exchange, turn)

    def _is_new_trace(self, span: Span) -> bool:
        return bool(self.traces) and span.trace_id not in self.traces

    def _remember(self, span: Span) -> None:
        if span.trace_id not in self.traces:
            self.traces.append(span.trace_id)

    def _a_person_spoke(self, span: Span, exchange: Exchange) -> bool:
        """Agents too write in the user's role: a tool's result, a retry, a prompt of their own."""
        if not self.traces:
            return exchange.ends_with_user
        is_new_trace = self._is_new_trace(span)
        if exchange.request is None:  # a new trace after a final answer is all there is to go by
            may_be_a_run = bool(exchange.text or span.parent_id)
            return is_new_trace and may_be_a_run and not (self.is_acting or self.failed)
        is_retry = exchange.request == self.request and (self.failed or not is_new_trace)
        if is_retry or not exchange.ends_with_user:
            return False
        if is_new_trace and (span.parent_id or not self.is_acting):  # a new run of the agent
            return True
        return not self.is_acting and (exchange.has_history or not self.asked.has_tool_spans)

    def _would_mislead(self, exchange: Exchange) -> bool:
        """Whether its text would make healthy work look like talk that leads to nothing."""
        if not self.asked.has_tool_spans:  # the calls that it asks for may go unseen
            is_followed = exchange.calls and (exchange.results or exchange.has_history)
            return self.is_acting and exchange.asks_for_calls and not is_followed
        is_a_prompt_of_its_own = exchange.ends_with_user and not exchange.has_history
        return is_a_prompt_of_its_own and exchange.request != self.request


def _user_turn(first: Record) -> Record:
    """The person's turn before an event."""
    common = {name: first[name] for name in ("session_id", "agent", "ts")}
    return common | {"type": "user_turn", "id": first["id"] and f"{first['id']}:user"}

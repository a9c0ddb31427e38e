"""What a session's model spans stand for: model turns, and a person's turns between them."""

from dataclasses import dataclass

from .otlp_messages import Exchange
from .otlp_spans import Span
from .source import Record


@dataclass(slots=True)
class Conversation:
    """What a session's earlier spans say about its next model span."""

    trace_id: str | None = None  # of the last model span, as are the next three
    request: int | None = None
    failed: bool = False
    is_acting: bool = False  # its reply asked for calls, or a call has come since
    has_tool_spans: bool = False

    def add_call(self) -> None:
        self.is_acting = self.has_tool_spans = True

    def add_turn(self, span: Span, exchange: Exchange, turn: Record) -> list[Record]:
        """The turn's fields with its text, after those of a `user_turn` if a person has spoken."""
        failed = turn["status"] == "error"
        by_a_person = self._a_person_spoke(span, exchange)
        if not failed and (by_a_person or not self._would_mislead(exchange)):
            turn = turn | {"text": exchange.text}
        self.trace_id, self.request, self.failed = span.trace_id, exchange.request, failed
        self.is_acting = exchange.asks_for_calls
        if not by_a_person:
            return [turn]
        user_turn = {name: turn[name] for name in ("session_id", "agent", "ts")}
        return [user_turn | {"type": "user_turn", "id": turn["id"] and f"{turn['id']}:user"}, turn]

    def _a_person_spoke(self, span: Span, exchange: Exchange) -> bool:
        """Agents too write in the user's role: a tool's result, a retry, a prompt of their own."""
        if self.trace_id is None:
            return exchange.ends_with_user
        is_new_trace = span.trace_id != self.trace_id
        if exchange.request is None:  # a new trace after a final answer is all there is to go by
            return is_new_trace and bool(exchange.text) and not (self.is_acting or self.failed)
        is_retry = exchange.request == self.request and (self.failed or not is_new_trace)
        if is_retry or not exchange.ends_with_user:
            return False
        if is_new_trace and (span.parent_id or not self.is_acting):  # a new run of the agent
            return True
        return not self.is_acting and (exchange.has_history or not self.has_tool_spans)

    def _would_mislead(self, exchange: Exchange) -> bool:
        """Whether its text would make healthy work look like talk that leads to nothing."""
        if not self.has_tool_spans:  # only the model may be instrumented, so that calls go unseen
            return self.is_acting and exchange.asks_for_calls
        is_a_prompt_of_its_own = exchange.ends_with_user and not exchange.has_history
        return is_a_prompt_of_its_own and exchange.request != self.request

"""Tool spans and model spans that cannot be made into events until another span has come."""

from dataclasses import dataclass
from functools import cached_property

from .otlp_messages import Exchange
from .otlp_spans import Span
from .otlp_tree import Node
from .source import Record

_WAIT = 10.0  # seconds: twice the usual delay of a batching span processor
_WAIT_FOR_CALL = 300.0
_MOST_BYTES = 2**26
_MOST_OF_A_TRACE = 500


@dataclass(eq=False)
class Step:
    """A tool span or a model span, with the fields of its event."""

    span: Span
    node: Node
    fields: Record
    exchange: Exchange | None  # None for a tool span
    arrived: float

    @property
    def deadline(self) -> float:
        """A reply that asks for calls is followed by their spans, however long they run."""
        asks_for_calls = self.exchange and self.exchange.asks_for_calls
        return self.arrived + (_WAIT_FOR_CALL if asks_for_calls else _WAIT)

    @cached_property
    def size(self) -> int:
        return 1000 + sum(len(str(value)) for value in self.span.attributes.values())


class Waiting:
    """Steps by trace, within a bound on their size."""

    def __init__(self) -> None:
        self._steps: dict[str, list[Step]] = {}
        self._bytes = 0

    def put(self, trace_id: str, steps: list[Step]) -> list[Step]:
        """Returns the oldest steps, of any trace, if there is no room for them."""
        excess, steps = steps[:-_MOST_OF_A_TRACE], steps[-_MOST_OF_A_TRACE:]
        if steps:
            self._steps[trace_id] = steps
            self._bytes += sum(step.size for step in steps)
        while self._bytes > _MOST_BYTES:
            excess += self.take(next(iter(self._steps)))
        return excess

    def take(self, trace_id: str) -> list[Step]:
        steps = self._steps.pop(trace_id, [])
        self._bytes -= sum(step.size for step in steps)
        return steps

    def overdue(self, now: float) -> list[str]:
        """The traces with a step that has waited long enough."""
        return [
            trace_id
            for trace_id, steps in self._steps.items()
            if any(step.deadline <= now for step in steps)
        ]

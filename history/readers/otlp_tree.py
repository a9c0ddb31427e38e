"""What is remembered of the spans seen so far: how they nest, and whom they name."""

from dataclasses import dataclass
from typing import Literal

from cachetools import FIFOCache

from . import otlp_dialects as dialects
from .otlp_spans import Span

_REMEMBERED = 100_000  # spans
_DEEPEST = 100

Name = Literal["session", "agent"]


@dataclass(slots=True)
class Node:
    """A span without its content."""

    span_id: str
    parent_id: str
    start: int
    end: int
    service: str | None
    session: str | None
    agent: str | None
    tool: str | None  # if it is a tool span
    is_agent: bool
    is_mcp: bool
    is_server: bool
    args: int | None = None  # a digest of a call's arguments, if they are known

    @classmethod
    def of(cls, span: Span) -> "Node":
        return cls(
            *(span.span_id, span.parent_id, span.start, span.end, dialects.service_of(span)),
            session=dialects.named_session(span),
            agent=dialects.named_agent(span),
            tool=str(dialects.tool_of(span)) if dialects.is_tool_call(span) else None,
            is_agent=dialects.is_agent(span),
            is_mcp=dialects.is_mcp(span),
            is_server=span.is_server,
        )


class Tree:
    """Parents end last and so are exported last: a span's ancestors may all be still to come."""

    def __init__(self) -> None:
        self._nodes = FIFOCache[tuple[str, str], Node](_REMEMBERED)
        self._named_by_children = FIFOCache[tuple[str, str, Name], str](_REMEMBERED)

    def __contains__(self, span: Span) -> bool:
        return (span.trace_id, span.span_id) in self._nodes

    def add(self, span: Span) -> Node:
        node = Node.of(span)
        if span.trace_id and span.span_id:
            self._nodes[span.trace_id, span.span_id] = node
        return node

    def share_names(self, trace_id: str, node: Node, replace: bool) -> None:
        """Let a tool span or a model span speak for its siblings."""
        names: dict[Name, str | None] = {"session": node.session, "agent": node.agent}
        for kind, name in names.items():
            key = trace_id, node.parent_id, kind
            if name and trace_id and (replace or key not in self._named_by_children):
                self._named_by_children[key] = name

    def ancestors(self, trace_id: str, node: Node) -> list[Node]:
        """From its parent outwards, as far as they are known."""
        found: list[Node] = []
        while len(found) < _DEEPEST and (parent := self._nodes.get((trace_id, node.parent_id))):
            found.append(node := parent)
        return found

    def nearest(self, kind: Name, trace_id: str, node: Node) -> str | None:
        """Its own name, or its siblings', or its parent's, and so on outwards."""
        for each in (node, *self.ancestors(trace_id, node)):
            own = each.session if kind == "session" else each.agent
            if name := own or self._named_by_children.get((trace_id, each.parent_id, kind)):
                return name
        return None

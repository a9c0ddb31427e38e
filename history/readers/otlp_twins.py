"""One call often has several tool spans: the framework's, an MCP client's and an MCP server's.

The outermost counts, since it has the arguments and names the session. The others are its twins.
"""

from collections import deque
from itertools import takewhile
from typing import NamedTuple

from cachetools import LRUCache

from .content import REMEMBERED
from .otlp_dialects import digest_of_args
from .otlp_tree import Node, Tree
from .otlp_waiting import Step

_RECENT = 256


class _Counted(NamedTuple):
    node: Node
    session: str


class _Trace:
    def __init__(self) -> None:
        self.of_framework = deque[Node](maxlen=_RECENT)  # tool spans
        self.asked_for = deque[str](maxlen=_RECENT)  # tools, by a model and with arguments
        self.counted = deque[_Counted](maxlen=_RECENT)


class Twins:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._traces = LRUCache[str, _Trace](REMEMBERED)
        self._by_service = LRUCache[str | None, deque[Node]](_RECENT)  # frameworks' tool spans

    def add(self, step: Step) -> None:
        trace, node = self._trace(step), step.node
        if step.exchange:
            calls = step.exchange.calls
            trace.asked_for += (str(call.tool) for call in calls if call.args is not None)
            return
        node.args = digest_of_args(step.fields["args"])
        if not node.is_mcp:
            trace.of_framework.append(node)
            self._by_service.setdefault(node.service, deque(maxlen=_RECENT)).append(node)

    def without_twins(self, steps: list[Step]) -> list[Step]:
        """Of one trace. A twin hands on the content that its outer span lacks."""
        fields = {step.node.span_id: step.fields for step in steps}
        kept: list[Step] = []
        for step in steps:
            if step.exchange:
                kept.append(step)
            elif outer := self._outer(step):
                if _are_alike(outer.tool, step.node.tool) and (known := fields.get(outer.span_id)):
                    known |= {k: step.fields[k] for k in ("args", "output") if known[k] is None}
            elif not self._is_asked_for(step):
                kept.append(step)
        return kept

    def may_get_outer(self, step: Step) -> bool:
        """Whether it is an MCP span, and the span of its caller may be still to come."""
        if step.exchange or not step.node.is_mcp:
            return False
        top = [step.node, *self._tree.ancestors(step.span.trace_id, step.node)][-1]
        return bool(top.parent_id) or _is_clients_root(top)

    def count(self, step: Step, session: str) -> bool:
        """False if a twin was counted before it came, and told as much as it does."""
        node, counted = step.node, self._trace(step).counted
        for inner, its_session in counted:
            told_as_much = node.args is None or (inner.args is not None and its_session == session)
            if told_as_much and inner.start >= node.start:
                around = self._tree.ancestors(step.span.trace_id, inner)
                if _outer_among(around, inner) is node:
                    return False
        counted.append(_Counted(node, session))
        return True

    def _outer(self, step: Step) -> Node | None:
        """The tool span that counts in place of this one, if it has come."""
        node = step.node
        around = self._tree.ancestors(step.span.trace_id, node)
        if (outer := _outer_among(around, node)) or not node.is_mcp:
            return outer
        # A span between the two may be missing, or the framework may not make its span a parent.
        found = [each for each in self._trace(step).of_framework if _overlap(each, node)]
        if _is_clients_root(root := [node, *around][-1]):
            of_service = self._by_service.get(root.service, ())
            found += (e for e in of_service if e.start <= root.start < root.end <= e.end)
        return next((each for each in found if _are_alike(each.tool, node.tool)), None)

    def _is_asked_for(self, step: Step) -> bool:
        """Whether it is an MCP span of a call that the model's messages tell more about."""
        asked_for = self._trace(step).asked_for if step.node.is_mcp else ()
        return step.node.args is None and any(_are_alike(t, step.node.tool) for t in asked_for)

    def _trace(self, step: Step) -> _Trace:
        trace_id = step.span.trace_id
        return self._traces.setdefault(trace_id, _Trace()) if trace_id else _Trace()


def _outer_among(ancestors: list[Node], node: Node) -> Node | None:
    """What a subagent calls is another call, as is another tool that a local tool uses."""
    inside_agent = takewhile(lambda each: not each.is_agent, ancestors)
    tools = [each for each in inside_agent if each.tool is not None and each is not node]
    return next((each for each in reversed(tools) if node.is_mcp or _may_be_one(each, node)), None)


def _may_be_one(outer: Node, inner: Node) -> bool:
    args = {outer.args, inner.args} - {None}
    return outer.tool == inner.tool and len(args) < 2


def _is_clients_root(root: Node) -> bool:
    """Whether an MCP client began the trace, so that the framework's span is in another."""
    return root.is_mcp and not root.parent_id and not root.is_server


def _overlap(one: Node, other: Node) -> bool:
    return one.start < other.end and other.start < one.end


def _are_alike(of_agent: str | None, of_server: str | None) -> bool:
    """Frameworks may put the server's name before a tool's."""
    return bool(of_agent and of_server and of_agent.endswith(of_server))

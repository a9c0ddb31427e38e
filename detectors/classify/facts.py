"""Classifies a call, once, for the rules, the patterns, outages and timelines."""

from typing import Any

from msgspec import Struct

from ...schemas.events import ToolCall
from ...schemas.rules import Rules
from ..text.values import as_bytes, sample
from . import replies
from .arguments import essential_args
from .replies import MESSAGE
from .tools import Tool, takes_items, tool_named

_IGNORED_ARGS = frozenset(Rules().ignore_args)


class CallFacts(Struct, gc=False):
    """What a call is. The properties are worked out on demand, since few calls need them."""

    event: ToolCall
    tool: Tool
    arguments: Any  # without those that only comment on the call
    args: bytes | None  # the same as bytes; None if unknown
    output: bytes | None
    failed: bool  # by its `status` or, if it has none, by the words of its reply
    service_error: bool = False  # it has no `status`, and says that a server refused or is away

    @property
    def message(self) -> bytes:
        """The output, if it is short enough to be read as a whole."""
        return self.output if self.output and len(self.output) <= MESSAGE else b""

    @property
    def empty(self) -> bool:
        """Whether it looked for something, and says that there was nothing."""
        output = self.output or b""
        return 0 < len(output) <= MESSAGE and self.tool.kind != "acts" and replies.is_empty(output)

    @property
    def waiting(self) -> bool:
        """Whether it says that work is under way, or to try again later."""
        return replies.is_waiting(sample(self.output or b"", 2 * MESSAGE))

    @property
    def receipt(self) -> bool:
        """Whether it only says that something was done."""
        return replies.is_receipt(self.message)

    @property
    def returns_new_id(self) -> bool:
        """Whether a number in its reply was given to something that the call has just made."""
        message, tool = self.message, self.tool
        if not message or tool.takes_items or tool.kind in ("reads", "searches"):
            return False
        if tool.kind == "acts":
            return True
        is_command = tool.role in ("shell", "program")
        command = (self.args or b"")[:MESSAGE].decode(errors="ignore") if is_command else ""
        return replies.announces_creation(message) and not takes_items(command)


def classify(event: ToolCall, ignore_args: frozenset[str] = _IGNORED_ARGS) -> CallFacts:
    """
    >>> facts = classify(ToolCall(session_id="s", tool="search", output="Connection refused"))
    >>> facts.tool.kind, facts.failed, facts.empty
    ('searches', True, False)
    """
    tool = tool_named(event.tool)
    arguments = essential_args(event.args, tool, ignore_args)
    args, output = as_bytes(arguments), as_bytes(event.output)
    if event.status is None and output:
        is_content = tool.kind in ("reads", "searches") or output.startswith((b'{"', b"[{"))
        failure = replies.failure_in(output, is_content)
        # Words that the call itself holds, as `grep "connection refused"` does, prove nothing.
        if failure and not (failure.phrase and failure.phrase in (args or b"")[:MESSAGE].lower()):
            return CallFacts(event, tool, arguments, args, output, True, failure.of_service)
    return CallFacts(event, tool, arguments, args, output, event.status == "error")

"""Classifies a call, once, for the rules, the patterns, outages and timelines."""

import re
from typing import Any, Literal

from msgspec import Struct

from ...schemas.events import ToolCall
from ...schemas.rules import Rules
from ..text.values import as_bytes, sample
from . import replies
from .arguments import essential_args
from .failures import Failure, failure_in, service_failure, wraps_an_error
from .replies import MESSAGE
from .tools import Tool, takes_items, tool_named

_IGNORED_ARGS = frozenset(Rules().ignore_args)
_QUERY = re.compile(rb'"(?:q|query|question|pattern)":"|\b(?:grep|rg) ')
_START, _END = 400, 120  # bytes at each end of a reply that may say to wait


class CallFacts(Struct, gc=False):
    """What a call is. The properties are worked out on demand, since few calls need them."""

    event: ToolCall
    tool: Tool
    parsed_args: Any  # without those that only comment on the call
    args: bytes | None  # the same as bytes; None if unknown
    output: bytes | None
    failure: Failure | None  # by its `status` or, if it has none, by its reply

    @property
    def failed(self) -> bool:
        return self.failure is not None

    @property
    def service_error(self) -> bool:
        """Whether it failed because a service is down or overloaded."""
        return self.failed and service_failure(sample(self.output or b"", 2 * MESSAGE)) is not None

    @property
    def wraps_an_error(self) -> bool:
        """Whether it is a short JSON object that reports a failure, whatever its `status` says."""
        return wraps_an_error(self.message)

    @property
    def message(self) -> bytes:
        """The output, if it is short enough to be read as a whole."""
        return self.output if self.output and len(self.output) <= MESSAGE else b""

    @property
    def empty(self) -> bool:
        """Whether it looked for something, and says that there was nothing."""
        return self.tool.kind != "acts" and replies.is_empty(self.message)

    @property
    def waiting(self) -> Literal["at_start", "at_end"] | None:
        """Where its reply says that work is under way, or to try again later, if it does."""
        output = self.output or b""
        if replies.is_waiting(output[:_START]):
            return "at_start"
        return "at_end" if len(output) > _START and replies.is_waiting(output[-_END:]) else None

    @property
    def asks_a_question(self) -> bool:
        """Whether it passes a query or a pattern of the agent's own wording."""
        return _QUERY.search(self.args or b"", 0, 2 * MESSAGE) is not None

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
        return tool.kind == "acts" or (replies.announces_creation(message) and self._sends_text())

    def _sends_text(self) -> bool:
        """Whether it passes on words of its own, unlike a call that takes up the next item."""
        args = (self.args or b"")[:MESSAGE]
        if self.parsed_args != self.event.args:
            return False  # what was left out as a comment may be the text, and differ each time
        if self.tool.role in ("shell", "program"):
            quote = b'"' if type(self.parsed_args) is str else b'\\"'
            is_quoted = quote in args or b"'" in args
            return is_quoted and not takes_items(args.decode(errors="ignore"))
        return b" " in args


def classify(event: ToolCall, ignore_args: frozenset[str] = _IGNORED_ARGS) -> CallFacts:
    """
    >>> facts = classify(ToolCall(session_id="s", tool="search", output="Connection refused"))
    >>> facts.tool.kind, facts.failed, facts.empty
    ('searches', True, False)
    """
    tool = tool_named(event.tool)
    arguments = essential_args(event.args, tool, ignore_args)
    args, output = as_bytes(arguments), as_bytes(event.output)
    failure = "error" if event.status == "error" else None
    if event.status is None and output:
        failure = failure_in(output, args or b"", reads=tool.kind in ("reads", "searches"))
    return CallFacts(event, tool, arguments, args, output, failure)

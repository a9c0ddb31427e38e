"""Recognises an agent that does nothing but pass the turn back to the one before it."""

from ..schemas.events import ToolCall
from .findings import Call
from .memory import Memory
from .similarity import words
from .wording import substance

_SHORT = 200  # bytes of arguments or output; more than this is content


def is_idle(
    memory: Memory, event: ToolCall, call: Call, args: bytes | None, output: bytes | None
) -> bool:
    """Whether the call addresses the agent that has just called, and tells it nothing new."""
    if args is None or memory.agent is None or max(len(args), len(output or b"")) > _SHORT:
        return False
    other = memory.agent.encode().lower()
    if other not in (event.tool.encode() + args).lower():
        return False
    said = substance(args) - words(other)
    for earlier in memory.window:
        said -= words(earlier.args)
    told_something = call.gain == "progress" and len(output or b"") > _SHORT / 2
    return not said and not told_something

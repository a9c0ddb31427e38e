"""The part of a call's arguments that says what it does."""

import re
from typing import Any

from ...schemas.events import ToolCall
from .tools import effect_of

# These are content to a tool that creates something, and comments beside a command.
_CAPTIONS = frozenset({"description", "summary", "title"})
_COMMANDS = frozenset({"command", "cmd", "code", "script", "query", "pattern"})
_SHELL_COMMENTS = re.compile(r"\A(?:# .*\n)+")


def essential_args(call: ToolCall, ignored: tuple[str, ...]) -> Any:
    """The arguments without those that only comment on the call."""
    named: dict[str, Any] = call.args
    if type(call.args) is not dict:
        return named
    if type(command := named.get("command")) is str and command.startswith("# "):
        named = named | {"command": _SHELL_COMMENTS.sub("", command, 1)}
    if not _CAPTIONS.isdisjoint(named) and effect_of(call.tool) != "acts":
        ignored += ("description",) if _COMMANDS.isdisjoint(named) else tuple(_CAPTIONS)
    elif named.keys().isdisjoint(ignored):
        return named
    # Where nothing else is passed, the comment is the point of the call.
    return {name: value for name, value in named.items() if name not in ignored} or named

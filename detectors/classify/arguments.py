"""The part of a call's arguments that says what it does."""

import re
from typing import Any

from . import vocabulary
from .tools import Tool

_CAPTIONS = vocabulary.words("arguments", "captions")
_CAPTIONED = vocabulary.words("arguments", "captioned")
_SHELL_COMMENTS = re.compile(r"\A(?:# .*\n)+")


def essential_args(args: Any, tool: Tool, ignored: frozenset[str]) -> Any:
    """The arguments without those that only comment on the call."""
    named: dict[str, Any] = args
    if type(args) is not dict:
        return named
    if type(command := named.get("command")) is str and command.startswith("# "):
        named = named | {"command": _SHELL_COMMENTS.sub("", command, 1)}
    if not _CAPTIONS.isdisjoint(named) and tool.kind != "acts":
        ignored |= {"description"} if _CAPTIONED.isdisjoint(named) else _CAPTIONS
    elif ignored.isdisjoint(named):
        return named
    # Where nothing else is passed, the comment is the point of the call.
    return {name: value for name, value in named.items() if name not in ignored} or named

"""Signs that a value of an unknown form holds a tool call or its result."""

import re
from typing import Any, cast

from .content import fields, objects

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*")
_IN_KINDS = frozenset(("tool", "call", "calls", "function", "action", "observation", "invocation"))
_FIELD = re.compile(
    r"(?:tool|function)_?(?:calls?|uses?|name|input|results?|responses?|invocations?)(?:_?id)?"
    r"|call_?id|tool|arguments",
    re.IGNORECASE,
)
_DEPTH = 4
_CALL = re.compile(r"tool|(?:tool|function)[-_]?(?:call|use|invocation)s?", re.IGNORECASE)
_ARGUMENTS = frozenset(("arguments", "args", "input", "state"))
_DEEPEST = 12


def may_hold_a_call(kind: object, value: Any = None) -> bool:
    """Whether the name of a value's kind, or what is in the value, speaks of a call or a result.

    >>> may_hold_a_call("ACPToolCallEvent"), may_hold_a_call("compaction", {"tools": ["ls"]})
    (True, False)
    >>> may_hold_a_call("step", {"data": {"toolName": "ls"}})
    True
    """
    words = (word.lower() for word in _WORD.findall(kind[:200])) if type(kind) is str else ()
    return not _IN_KINDS.isdisjoint(words) or call_field_in(value) is not None


def call_field_in(value: Any, depth: int = _DEPTH) -> str | None:
    """The first field, near the top of a value, that is named as part of a call or a result."""
    if depth and type(value) is list:
        items = cast("list[Any]", value)
        return next(filter(None, (call_field_in(item, depth - 1) for item in items)), None)
    if depth and type(value) is dict:
        for name, inner in cast("dict[str, Any]", value).items():
            if (
                found := name
                if inner and _FIELD.fullmatch(name)
                else call_field_in(inner, depth - 1)
            ):
                return found
    return None


def call_in(value: Any, depth: int = _DEEPEST) -> str | None:
    """The name of the first call in a value. Unlike the signs above, no setting or schema has one.

    >>> call_in({"content": [{"type": "tool-call", "input": {}}]})
    'tool-call'
    >>> call_in({"tool_choice": {"type": "tool"}, "function_call": {"name": "ls"}, "toolCalls": 3})
    """
    if not depth or type(value) not in (list, dict):
        return None
    if type(value) is list:
        return next(filter(None, (call_in(item, depth - 1) for item in objects(value))), None)
    if _CALL.fullmatch(str(value.get("type"))) and not _ARGUMENTS.isdisjoint(value):
        return value["type"]
    for name, inner in fields(value).items():
        if _CALL.fullmatch(name) and (objects(inner) or _ARGUMENTS & fields(inner).keys()):
            return name
        if name != "properties" and (found := call_in(inner, depth - 1)):
            return found
    return None

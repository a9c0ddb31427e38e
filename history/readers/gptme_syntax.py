"""Finds the calls in a gptme reply, in all three syntaxes: fences, XML and `@tool(id): {json}`."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from .content import arguments

_TOOLS = {
    *("shell", "ipython", "tmux", "gh", "mcp", "read", "save", "append", "patch", "patch_many"),
    *("morph", "hashline_edit", "todo", "memory", "vent", "progress", "watch", "choice", "form"),
    *("elicit", "clarify", "request_tool_change", "restart", "complete"),
    *("todoread", "todowrite", "browser", "subagent"),
}
_ALIASES = {"py": "ipython"}
_FORMER_ALIASES = {"bash": "shell", "sh": "shell", "python": "ipython", "terminal": "tmux"}
_BODY_NAMES = {"shell": "command", "tmux": "command", "ipython": "code", "patch": "patch"}
_TAKE_A_PATH = ("save", "append", "patch", "morph", "hashline_edit", "read")

_START = re.compile(
    r"^(?P<fence>`{3,})(?P<info>[^`\n]*)$"
    r"|^@(?P<tool>[^\s()]{1,256})\((?P<id>[\w\-:.]+)\):\s*(?=\{)"
    r"|<(?P<block>tool-use|function_calls)>",
    re.MULTILINE,
)
_FENCE = re.compile(r"^(`{3,})(.*)$", re.MULTILINE)
_RUN_ON = re.compile(r"^```(?=```\w|<)", re.MULTILINE)  # a closing fence with no newline after it
_ELEMENT = re.compile(r"<([A-Za-z][\w.:-]*)((?:\s[^<>]{0,2000})?)>")
_ATTRIBUTE = re.compile(r"""\b([\w-]+)\s*=\s*(?:"([^"]*)"|'([^']*)')""")
_PARAMETER = re.compile(r'<parameter name="([^"]+)">(.*?)</parameter>', re.DOTALL)
_BARE_BLOCK = re.compile(
    r"(?<=\n\n)`{3,}\n(?:[^`\n].*\n)(?:(?!```).*\n)*`{3,}\n(?:(?!```).*\n)*```"
)
_THINKING_ENDS = re.compile(r"</think(?:ing)?>")


@dataclass(frozen=True)
class PossibleCall:
    """What may be a call. If it is `doubtful`, only a result can show that it ran."""

    tool: str
    args: Any
    call_id: str | None = None
    doubtful: bool = False
    fenced: bool = False
    written: str = ""  # the part of the reply that holds it


_Found = tuple[list[PossibleCall], int]  # and where to go on from


def calls_in(reply: str) -> list[PossibleCall]:
    r"""
    >>> [(c.tool, c.args) for c in calls_in('```shell\nls\n```\n@read(c1): {"path": "a.py"}')]
    [('shell', {'command': 'ls'}), ('read', {'path': 'a.py'})]
    """
    reply = _tidied(reply)
    thinking = reply.lstrip().startswith("<think") and _THINKING_ENDS.search(reply)
    split = thinking.end() if thinking else 0
    calls = [replace(call, doubtful=True) for call in _scan(reply[:split])]
    return [*calls, *_scan(reply[split:])]


def text_around(calls: list[PossibleCall], reply: str) -> str:
    """What the reply says besides these calls."""
    reply = _tidied(reply)
    for call in calls:
        reply = reply.replace(call.written, "", 1)
    return reply


def _tidied(reply: str) -> str:
    return _RUN_ON.sub("```\n", reply.replace("\r\n", "\n"))


def _scan(text: str) -> Iterator[PossibleCall]:
    position = 0
    while start := _START.search(text, position):
        read = _fenced if start["fence"] else _xml if start["block"] else _at_form
        calls, position = read(text, start)
        written = text[start.start() : position]
        yield from (replace(call, written=written) for call in calls)


def _fenced(text: str, start: re.Match[str]) -> _Found:
    body_end, end = _fence_end(text, start)
    body = text[start.end() + 1 : body_end].removesuffix("\n")
    tag, _, rest = start["info"].strip().partition(" ")
    tool = _ALIASES.get(tag, tag)
    if tool in _TOOLS:
        unclosed = body_end == len(text)
        return [PossibleCall(tool, _args(tool, rest, body), doubtful=unclosed, fenced=True)], end
    for inner in _START.finditer(body):  # gptme runs XML that a model has put in a fence
        if inner["block"]:
            return [replace(call, doubtful=True) for call in _xml(body, inner)[0]], end
    if "." in tag and not rest:  # once a way to save a file
        tag, rest = "save", tag
    if tool := _FORMER_ALIASES.get(tag, tag):
        return [PossibleCall(tool, _args(tool, rest, body), doubtful=True, fenced=True)], end
    return [], end


def _fence_end(text: str, start: re.Match[str]) -> tuple[int, int]:
    """Where the body ends, and where to go on from. Fences nest.

    A fence with no language opens a nested block only if it starts a paragraph, and two more
    fences follow to close the inner and the outer block.
    """
    depth, width = 1, len(start["fence"])
    for fence in _FENCE.finditer(text, start.end()):
        if len(fence[1]) >= width:
            opens = fence[2].strip() or (depth == 1 and _BARE_BLOCK.match(text, fence.start()))
            depth += 1 if opens else -1
        if depth == 0:
            return fence.start(), fence.end()
    return len(text), len(text)


def _xml(text: str, start: re.Match[str]) -> _Found:
    """Bodies are not escaped, so no XML parser will do."""
    closing = f"</{start['block']}>"
    end = text.find(closing, start.end())
    closed, end = end >= 0, end if end >= 0 else len(text)
    calls, position = list[PossibleCall](), start.end()
    while element := _ELEMENT.search(text, position, end):
        close = element.end()
        if not element[2].endswith("/"):
            close = text.find(f"</{element[1]}>", element.end(), end)
        position = close if close >= 0 else end
        named = {name: one or other for name, one, other in _ATTRIBUTE.findall(element[2])}
        tool = named.pop("name", "") if element[1] == "invoke" else element[1]
        if tool:
            body = text[element.end() : position].strip()
            parameters = dict(_PARAMETER.findall(body)) if body.startswith("<parameter ") else {}
            args = parameters or _args(tool, " ".join(named.values()), body)
            calls.append(PossibleCall(tool, args, doubtful=not closed))
    return calls, end + len(closing) * closed


def _at_form(text: str, start: re.Match[str]) -> _Found:
    try:
        value, end = json.JSONDecoder(strict=False).raw_decode(text, start.end())
        args = arguments(json.dumps(value))
    except (ValueError, RecursionError):  # gptme repairs it, and runs it all the same
        following = text.find("\n@", start.end())
        end = following if following >= 0 else len(text)
        args = text[start.end() : end].strip()
    return [PossibleCall(start["tool"], args, start["id"])], end


def _args(tool: str, head: str, body: str) -> dict[str, str]:
    """Arguments named as in the `@tool` syntax, so that a call is the same in any syntax."""
    if tool == "read" and not head.strip():
        head, body = body, ""
    named = {
        "path" if tool in _TAKE_A_PATH else "args": head.strip(),
        _BODY_NAMES.get(tool, "content"): body,
    }
    return {name: value for name, value in named.items() if value}

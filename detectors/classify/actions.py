"""What a call does, by the role of its tool and the shape of its arguments."""

import re
from typing import Any, cast

from ..text.values import is_unknown
from . import shell, vocabulary
from .call_effects import NO_EFFECTS, CallEffects
from .facts import CallFacts

_COMMAND_KEYS = vocabulary.ordered_words("arguments", "commands")
_PATH_KEYS = vocabulary.ordered_words("arguments", "paths")
_FOLDER_KEYS = vocabulary.words("arguments", "folders")
_PATCHED = re.compile(r"^(?:\*\*\* (?:Update|Add|Delete) File: |\+\+\+ (?:b/)?)(.+)", re.MULTILINE)
_NAMED_FIRST = re.compile(r"(?:[a-z_]+ )?([\w./~-]+\.\w+)(?:\s|$)")
_SHOWN = re.compile(r"\[File: (\S+)")
_UNDO = CallEffects(abandons=True)


def describe(call: CallFacts) -> tuple[CallEffects, str | None]:
    """What the call does, and the values of its arguments as one text: None if unknown."""
    name, role, args = call.event.tool, call.tool.role, call.parsed_args
    if role == "shell" and (command := shell.without_cd(command_in(args))):
        return shell.effects_of(command), command
    text = None if call.args is None else _values(args)
    if role == "program" and text:
        command = command_in(args) or text
        return shell.effects_of(command if command.startswith(name) else f"{name} {command}"), text
    if role == "editor" and text:
        verb = _first(args, ("command",)) or text.removeprefix(name).lstrip().partition(" ")[0]
        if verb in ("view", "undo_edit"):
            return (NO_EFFECTS if verb == "view" else _UNDO), text
    if role in ("editor", "change"):
        return CallEffects(changes=True, path=_path(args, text or "", call.event.output)), text
    return call.tool.effects, text


def command_in(args: Any, depth: int = 0) -> str:
    """The command line in a shell tool's arguments: text, an argv, or a batch of keystrokes."""
    if type(args) is dict:
        named = cast("dict[str, Any]", args)
        args = None
        for key in _COMMAND_KEYS:
            if args := named.get(key):
                break
    if type(args) is str:
        return "" if len(args) <= 12 and is_unknown(args) else args
    if type(args) is not list or not args or depth > 1:
        return ""
    parts = [command_in(part, depth + 1) for part in cast("list[Any]", args)]
    if len(parts) == 3 and parts[1] in ("-c", "-lc"):
        return parts[2]
    return ("\n" if type(cast(Any, args[0])) is dict else " ").join(parts)


def _values(args: Any, depth: int = 0) -> str:
    if type(args) is str:
        return args
    if type(args) is dict:
        named = cast("dict[str, Any]", args)
        items = [v for k, v in named.items() if k not in _FOLDER_KEYS] or named.values()
    elif type(args) is list:
        items = cast("list[Any]", args)
    else:
        return str(args)
    if depth > 4:
        return ""
    return "\t".join([v if type(v) is str else _values(v, depth + 1) for v in items])


def _first(args: Any, keys: tuple[str, ...]) -> str:
    if type(args) is dict:
        named = cast("dict[str, Any]", args)
        for key in keys:
            if type(value := named.get(key)) is str:
                return value
    return ""


def _path(args: Any, text: str, output: Any) -> str:
    """The file that a change names. An editor that works on its open file shows it in the reply."""
    if path := _first(args, _PATH_KEYS):
        return path
    found = _PATCHED.search(text, 0, 400) or _NAMED_FIRST.match(command_in(args), 0, 400)
    if not found and type(output) is str:
        found = _SHOWN.search(output, 0, 400)
    return found[1] if found else ""

"""What a call does, by the name of its tool and the shape of its arguments."""

import re
from functools import lru_cache
from typing import Any, Literal, cast

from ..text.values import is_unknown
from . import shell
from .steps import Deed, vocabulary

Role = Literal["shell", "program", "editor", "change", "other"]

_SHELLS = vocabulary(
    "bash sh zsh shell terminal tmux powershell exec execute run cmd command ipython local_shell "
    "shell_command bash_command exec_command execute_bash execute_command run_command run_shell "
    "run_shell_command run_terminal_cmd run_in_terminal container_exec write_stdin"
)
_EDITORS = vocabulary("str_replace_editor str_replace_based_edit_tool file_editor text_editor")
_CHANGES = vocabulary(
    "edit write save append patch create insert replace morph multi_edit notebook_edit "
    "str_replace search_replace apply_patch apply_diff write_fix"
)
_CHANGE_VERBS = vocabulary("edit write save append patch create insert replace modify update")
_NAMES = {
    deed: re.compile(rf"(?:^|_)(?:{names})(?:_|$)")
    for deed, names in {
        "checks": r"^(?:run_)?(?:unit_)?(?:tests?|lint(?:er)?|type_?check)$|run_tests?|diagnostics",
        "plans": r"todos?|todowrite|task_tracker|task_create|exit_plan_mode"
        r"|^(?:(?:update|create|make|write)_)?plan(?:ner|ning)?$",
        "muses": r"think|sequentialthinking|take_note|task_update",
        "abandons": r"undo|revert|roll_?back|discard|git_reset|start_over",
        "escalates": r"vent|escalate|(?:to|ask|request|contact|notify)_human|ask_user|page_oncall"
        r"|^e?mail$|send_e?mail|g?e?mail_send|(?:post|send)_slack|slack_(?:post|send)"
        r"|(?:create|open)_(?:issue|pull_request|pr|incident)|issue_(?:comment|create|write)",
    }.items()
}
_COMMAND_KEYS = ("command", "cmd", "commands", "keystrokes", "code", "chars", "content", "input")
_PATH_KEYS = ("file_path", "path", "notebook_path", "target_file", "filename", "filepath", "file")
_COMMENTS = vocabulary("description explanation justification thought workdir cwd")
_PATCHED = re.compile(r"^(?:\*\*\* (?:Update|Add|Delete) File: |\+\+\+ (?:b/)?)(.+)", re.MULTILINE)
_NAMED_FIRST = re.compile(r"(?:[a-z_]+ )?([\w./~-]+\.\w+)(?:\s|$)")
_SHOWN = re.compile(r"\[File: (\S+)")
_NOTHING = Deed()
_UNDO = Deed(abandons=True)


def describe(tool: str, args: Any, output: Any) -> tuple[Deed, str | None]:
    """What the call does, and the values of its arguments as one text.

    >>> describe("Edit", {"file_path": "a.py", "new_string": "x = 1"}, None)[0].path
    'a.py'
    >>> describe("exec_command", {"cmd": "cd app && uv run pytest -q"}, None)[0].checks
    True
    """
    role, deed = _by_name(tool)
    if role == "shell" and (command := shell.without_cd(_command(args))):
        return shell.deed_of(command), command
    text = None if is_unknown(args) else _values(args)
    if role == "program" and text:
        command = _command(args) or text
        return shell.deed_of(command if command.startswith(tool) else f"{tool} {command}"), text
    if role == "editor" and text:
        verb = _first(args, ("command",)) or text.removeprefix(tool).lstrip().partition(" ")[0]
        if verb in ("view", "undo_edit"):
            return (_NOTHING if verb == "view" else _UNDO), text
    if role in ("editor", "change"):
        return Deed(changes=True, path=_path(args, text or "", output)), text
    return deed, text


@lru_cache(maxsize=2048)
def _by_name(tool: str) -> tuple[Role, Deed]:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", tool.rpartition("__")[2]).lower()
    name = name.removeprefix("functions_")
    words = name.split("_")
    if name in _SHELLS:
        return "shell", _NOTHING
    if name in _EDITORS:
        return "editor", _NOTHING
    if name in _CHANGES or (words[0] in _CHANGE_VERBS and words[-1] in ("file", "files", "code")):
        return "change", _NOTHING
    deeds: dict[str, Any] = {deed: True for deed, names in _NAMES.items() if names.search(name)}
    if deeds and {"get", "list", "read", "search"}.isdisjoint(words):
        deeds.setdefault("muses", "plans" in deeds)
        return "other", Deed(**deeds)
    return ("program", shell.deed_of(tool)) if shell.knows(tool) else ("other", _NOTHING)


def _command(args: Any, depth: int = 0) -> str:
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
    parts = [_command(part, depth + 1) for part in cast("list[Any]", args)]
    if len(parts) == 3 and parts[1] in ("-c", "-lc"):
        return parts[2]
    return ("\n" if type(cast(Any, args[0])) is dict else " ").join(parts)


def _values(args: Any, depth: int = 0) -> str:
    if type(args) is str:
        return args
    if type(args) is dict:
        named = cast("dict[str, Any]", args)  # a comment with nothing beside it is the point
        items = [v for k, v in named.items() if k not in _COMMENTS] or named.values()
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
    found = _PATCHED.search(text, 0, 400) or _NAMED_FIRST.match(_command(args), 0, 400)
    if not found and type(output) is str:
        found = _SHOWN.search(output, 0, 400)
    return found[1] if found else ""

"""Recognises calls that do nothing but say something."""

import re
from typing import Any, cast

from .actions import command_in
from .facts import CallFacts

_LONGEST = 400  # characters; a longer command may be how an agent delivers its answer
_LITERAL = r"""(?:'[^']*+'|"[^"$`]*+"|[^\s'"$`<>|;&*?(){}~\#]++)"""
_STATEMENT = rf"""(?:
    (?:echo|printf|Write-Host|Write-Output)(?:\ *+{_LITERAL})*+
  | (?:print|console\.log|puts)\((?:'[^']*+'|"[^"]*+"|\d*+)\)
  | true | : | pass | exit\ 0 | \#[^\n]*+
)"""
_INERT = re.compile(rf"{_STATEMENT}(?:(?:[\s;]|&&)++{_STATEMENT})*+[\s;]*+", re.VERBOSE)
# `shell("…")` in a script, or `python -c "…"` in a shell.
_WRAPPED = re.compile(
    r"""(?:(?:await )?[\w.]+\(|\w+ -[ce] )(['"`])((?:echo|print|console).*)\1\)?;?"""
)


def is_inert(call: CallFacts) -> bool:
    """Whether it runs a command that only prints words of its own, or does nothing at all.

    >>> from loopwarden.detectors.classify.facts import classify
    >>> from loopwarden.schemas import ToolCall
    >>> commands = ["echo 'next step'; true", "echo $HOME", "echo done > flag"]
    >>> [is_inert(classify(ToolCall(session_id="s", tool="bash", args=c))) for c in commands]
    [True, False, False]
    """
    if len(command := command_in(call.parsed_args)) > _LONGEST:
        return False
    wrapped = _WRAPPED.fullmatch(command)
    return _INERT.fullmatch(wrapped[2] if wrapped else command) is not None


def prose_and_rest(args: Any) -> tuple[str, str]:
    """The values of the arguments that are sentences, and the others."""
    values = cast("dict[str, Any]", args).values() if type(args) is dict else (args,)
    prose: list[str] = []
    rest: list[str] = []
    for value in values:
        is_prose = type(value) is str and (" " in value or not value.isascii())
        (prose if is_prose else rest).append(str(value))
    return "\n".join(prose), "\n".join(rest)

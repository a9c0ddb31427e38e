"""Recognises a command that does nothing but print words of its own."""

import re

from .actions import command_in
from .facts import CallFacts
from .shell import without_cd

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
    """
    >>> from loopwarden.detectors.classify.facts import classify
    >>> from loopwarden.schemas import ToolCall
    >>> commands = ["echo 'next step'; true", "echo $HOME", "echo done > flag"]
    >>> [is_inert(classify(ToolCall(session_id="s", tool="bash", args=c))) for c in commands]
    [True, False, False]
    """
    command = without_cd(command_in(call.parsed_args))
    if len(command) > _LONGEST:
        return False
    wrapped = _WRAPPED.fullmatch(command)
    return _INERT.fullmatch(wrapped[2] if wrapped else command) is not None

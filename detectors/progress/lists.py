"""Recognises calls that work down a list, one item each, whatever the answers are."""

import re

from ..classify.facts import CallFacts
from ..state.memory import CUT, Memory
from ..state.window import Call, Window
from ..text.similarity import words

_BETWEEN_ENTRIES = bytes.maketrans(b"\t\r,;:|\"'`[]{}()<>\\", b"\n" * 18)
_BETWEEN_NAMES = bytes.maketrans(b"\t\r\n,;:|\"'`[]{}()<>\\/=", b" " * 21)
_ENTRY_START = re.compile(rb" *(?:\n *(?:\d+[.)] +|[-*+] +)?|  +)")
_JSON_START, _PLAIN_START = 16, 4  # bytes of arguments that reach into the name of a program
_LONGEST_ARGS = 400
_ITEM_WORDS = 3
_RECENT = 6  # calls


def takes_next_item(memory: Memory, call: Call, facts: CallFacts) -> bool:
    """Whether the call is like a recent one, but for another item of a recent output.

    Of a list that was too long to remember whole, two such items vouch for the rest; so does one
    of JSON, whose records are long. The call's `in_long_list` then passes that on.
    """
    args, start = facts.args or b"", _start_of_series(call, facts)
    if len(args) > _LONGEST_ARGS:
        return False
    series = [
        each for each in memory.window if each.tool == call.tool and each.args.startswith(start)
    ]
    if not series:
        return False
    recent = series[-_RECENT:]
    if any(other.in_long_list and names_another_item(call, other) for other in recent):
        call.in_long_list = True
        return True
    for output in memory.outputs:
        is_listed = _has_own_item(output, args, series)
        if output.endswith(CUT) and len(recent) > 1 and names_another_item(call, recent[-1]):
            listed = sum(_has_own_item(output, other.args, [call]) for other in recent)
            call.in_long_list = listed + is_listed >= (1 if output[:1] in b"[{" else 2)
        if is_listed or call.in_long_list:
            return True
    return False


def continues_a_series(window: Window, call: Call, facts: CallFacts) -> bool:
    """Whether the last two calls were like it. The first of them may have read the list."""
    if len(window) < 2 or not (window[-2].tool == window[-1].tool == call.tool):
        return False
    start = _start_of_series(call, facts)
    return window[-1].args.startswith(start) and window[-2].args.startswith(start)


def _start_of_series(call: Call, facts: CallFacts) -> bytes:
    """Like calls use the same tool and, if that is a shell, start with the same program."""
    if not facts.tool.runs_code:
        return b""
    return call.args[: _JSON_START if call.args[:1] == b"{" else _PLAIN_START]


def names_another_item(call: Call, other: Call) -> bool:
    """Whether the two calls are the same, but for one name in place of another."""
    if other.tool != call.tool:
        return False
    ours, theirs = {*_names(call.args)}, {*_names(other.args)}
    return 0 < len(ours - theirs) <= _ITEM_WORDS and 0 < len(theirs - ours) <= _ITEM_WORDS


def _has_own_item(output: bytes, args: bytes, others: list[Call]) -> bool:
    """Whether `args` has an item of the output that none of the other calls has.

    An item is a whole entry or argument, a name that is no plain word, or a file's name without
    its extension.
    """
    names = {*_names(args)}
    if not any(name in output for name in names.difference(_names(others[-1].args))):
        return False
    output = output.replace(b"\\n", b"\n")
    offered = {*_names(output)}
    entries = {*_ENTRY_START.split(b"\n" + output.translate(_BETWEEN_ENTRIES))}
    items = [
        *(name for name in names & offered if not name.isalpha() or b':"%s"' % name in args),
        *(name for name in names - offered if len(name) > 2 and name + b"." in output),
        *(entry for entry in entries if entry in args and names.issuperset(_names(entry))),
    ]
    used = [b" %s " % b" ".join(_names(other.args)) for other in others]
    return any(
        words(item) and not any(b" %s " % b" ".join(_names(item)) in each for each in used)
        for item in items
    )


def _names(text: bytes) -> list[bytes]:
    return text.translate(_BETWEEN_NAMES).split()

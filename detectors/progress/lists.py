"""Recognises calls that work down a list, one item each, whatever the answers are."""

import re

from ..state.memory import CUT, Memory
from ..state.window import Call
from ..text.similarity import words

_BETWEEN_ENTRIES = bytes.maketrans(b"\t\r,;|\"'`[]{}()<>\\", b"\n" * 17)
_BETWEEN_NAMES = bytes.maketrans(b"\t\r\n,;|\"'`[]{}()<>\\/=:", b" " * 21)
_BULLET = re.compile(rb"\n *(?:\d+[.)\n] *|[-*+] +)?")
_PLAIN = bytes(range(ord("a"), ord("z") + 1)) + bytes(range(ord("A"), ord("Z") + 1))
_SHORTEST = 3  # bytes of an item
_ITEM_WORDS = 3
_PROOF = 3  # calls in a row that show that a list is being followed


def take_item(memory: Memory, call: Call, args: bytes) -> bool:
    """Whether the call names an item of a recent output that no call before it has named.

    The item is then struck off, so that a list excuses no more calls than it has items. Of a list
    that was too long to remember whole, the rest is taken on trust.
    """
    recent = memory.window[-_PROOF:]
    before = b"\n".join(other.args for other in recent)
    for place, output in enumerate(memory.outputs):
        if item := _item_in(output, args, before):
            memory.outputs[place] = output.replace(item, b"", 1)
            call.in_long_list = output.endswith(CUT)
            return True
    if len(recent) == _PROOF and all(other.in_long_list for other in recent):
        call.in_long_list = any(names_another_item(call, other) for other in recent)
    return call.in_long_list


def names_another_item(call: Call, other: Call) -> bool:
    """Whether the two calls are the same, but for one name in place of another."""
    if other.tool != call.tool:
        return False
    ours, theirs = words(call.args), words(other.args)
    return 0 < len(ours - theirs) <= _ITEM_WORDS and 0 < len(theirs - ours) <= _ITEM_WORDS


def _item_in(output: bytes, args: bytes, before: bytes) -> bytes | None:
    """The longest item of the output that `args` has and `before` has not.

    An item is a whole entry, a name that is no plain word, or a file's name without its extension.
    """
    output, names = output.replace(b"\\n", b"\n"), set(_names(args))
    offered = set(_names(output))
    shared = names & offered
    items = [name for name in shared if name.rstrip(b".").translate(None, _PLAIN)]
    items += names.intersection(name.rpartition(b".")[0] for name in offered)
    if shared:
        entries = _BULLET.split(b"\n" + output.translate(_BETWEEN_ENTRIES))
        items += (entry for entry in entries if entry in args and names.issuperset(_names(entry)))
    new = [item for item in items if len(item.strip()) >= _SHORTEST and item not in before]
    return max(sorted(new), key=len, default=None)


def _names(text: bytes) -> list[bytes]:
    return text.translate(_BETWEEN_NAMES).split()

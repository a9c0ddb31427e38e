"""Takes out of a call a counter that the agent has made up, so that its repeats compare equal.

A number is such a counter if it stands where it changes nothing: in a comment, in a label, in words
that are only printed, or after a word that counts attempts. Any other may name what the call works
on, as in `close_issue(101)`, `close_issue(102)`.
"""

import re

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest as fingerprint

from ..classify import vocabulary
from ..classify.facts import CallFacts
from ..state.memory import Memory

_DIGITS = b"0123456789"
_OUTLINES = 4
_LONGEST = 8000  # bytes of arguments or output that are searched
_NUMBER = re.compile(rb"([A-Za-z]*+)[^\w\n]{0,4}?_?(\d++)")
_COUNTERS = vocabulary.ordered_words("arguments", "counters")
_CHANGES_NOTHING = re.compile(
    rb"""
    (?=[%(initials)s_"\#e-])(?:                                  # rules out most places at once
        (?<![a-z])(?:%(counters)s)s?(?:_?(?:no|num|number|count))?[\W_]{0,4}\d++(?![\w/]|\.\w)
      | [_-]v\d++(?!\.\d)                                       # another version of one file
      | "(?:%(labels)s)":(?:\{"\w+":)?"[^"]*+"
      | (?:(?<=\s)|(?<=\\n))\#\ (?:[^"\\\n]|\\[^n])*+             # a shell comment
      | \becho\ (?:[^;&|<>$`\n"\\]|\\")*+(?=;|&&|\n|\\n|"[,}]|\Z)
    )
    """
    % {
        b"counters": "|".join(_COUNTERS).encode(),
        b"initials": "".join(word[0] for word in _COUNTERS).encode(),
        b"labels": "|".join(vocabulary.ordered_words("arguments", "labels")).encode(),
    },
    re.VERBOSE | re.IGNORECASE,
)


def is_renumbered(memory: Memory, args: bytes, caller: int, key: int) -> bool:
    """Whether the call differs from one of the last few in numbers alone. It is added to them."""
    outline, outlines = args.translate(None, _DIGITS), memory.outlines
    if len(outline) == len(args):
        return False
    before = outlines.pop(mark := fingerprint(outline, caller) >> 32, key)
    outlines[mark] = key
    if len(outlines) > _OUTLINES:
        del outlines[next(iter(outlines))]
    return before != key


def without_counters(facts: CallFacts) -> CallFacts | None:
    """The call without its counters, also where its reply quotes them. None if it has none.

    >>> from loopwarden.detectors.classify.facts import classify
    >>> from loopwarden.schemas import ToolCall
    >>> call = ToolCall(session_id="s", tool="sh", args="echo look 4; ls v4", output="look 4 v4")
    >>> plain = without_counters(classify(call))
    >>> plain.args, plain.output
    (b'echo look ; ls v4', b'look  v4')
    """
    args, output = facts.args or b"", facts.output
    parts: list[bytes] = _CHANGES_NOTHING.findall(args) if len(args) <= _LONGEST else []
    counters: list[tuple[bytes, bytes]] = _NUMBER.findall(b"\n".join(parts))
    if not counters:
        return None
    args = _CHANGES_NOTHING.sub(lambda part: part[0].translate(None, _DIGITS), args)
    if output and len(output) <= _LONGEST:

        def unless_counter(found: re.Match[bytes]) -> bytes:
            return found[0].rstrip(_DIGITS) if found.groups() in counters else found[0]

        output = _NUMBER.sub(unless_counter, output)
    return replace(facts, args=args, output=output)

"""Takes out of a call a counter that the agent has made up, so that its repeats compare equal.

A number is such a counter if it is small enough to count the calls, and stands where it changes
nothing. Any other may name what the call works on, as in `close_issue(11)`, `close_issue(12)`.
"""

import re

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest as fingerprint

from ..classify import vocabulary
from ..classify.facts import CallFacts
from ..state.memory import Memory

_DIGITS = b"0123456789"
_OUTLINES = 6
_LONGEST = 2000  # bytes of arguments or output that are searched
_SLACK = 10  # by which a counter may be ahead of the calls
_NUMBER = re.compile(rb"([A-Za-z]*+)[^\w\n]{0,4}?_?(\d++)")
_WORDS = {
    key.encode(): "|".join(vocabulary.ordered_words("arguments", key)).encode()
    for key in ("counters", "tallies", "labels")
}

# The places where a number changes nothing.
_ATTEMPT = rb"""
    (?<![a-z])(?:%(counters)s)s?(?:_?(?:no|num|number|count))?[\W_]{0,4}\d++(?![\w/]|\.\w)
"""
_EXTRA_ARGUMENT = rb"""(?<=,)"(?:%(tallies)s)":\d++ | "(?:%(tallies)s)":\d++(?=,)"""
_ASIDE = rb"""
    "(?:%(labels)s)":(?:\{"\w+":)?"[^"]*+"
  | (?:(?<=\s)|(?<=\\n))\#\ (?:[^"\\\n]|\\[^n])*+                   # a comment
  | \becho\ (?:[^;&|<>$`\n"\\]|\\"){0,200}+(?=;|&&|\n|\\n|"[,}]|\Z)   # words that are only printed
  | \bprint\(\\?["'][^"'\n\\]*+\\?["']\)
"""
_VERSION = rb"[_-]v\d++(?=\.[a-z]+\")"


def _any_of(*places: bytes) -> re.Pattern[bytes]:
    return re.compile(b"\n|".join(places) % _WORDS, re.VERBOSE | re.IGNORECASE)


_IN_AN_ACTION = _any_of(_ATTEMPT)
_IN_A_QUERY = _any_of(_ATTEMPT, _EXTRA_ARGUMENT)
_IN_A_COMMAND = _any_of(_ATTEMPT, _EXTRA_ARGUMENT, _ASIDE)
_IN_A_WRITE = _any_of(_VERSION)


def add_outline(memory: Memory, args: bytes, caller: int, key: int) -> bool:
    """Remember the call without its digits. True if a recent one differed from it only in those."""
    outline, outlines = args.translate(None, _DIGITS), memory.outlines
    if len(outline) == len(args):
        return False
    before = outlines.pop(mark := fingerprint(outline, caller) >> 32, key)
    outlines[mark] = key
    if len(outlines) > _OUTLINES:
        del outlines[next(iter(outlines))]
    return before != key


def without_counters(facts: CallFacts, seq: int) -> CallFacts | None:
    """The call with `N` for its counters, also where its reply quotes them. None if it has none.

    >>> from loopwarden.detectors.classify.facts import classify
    >>> from loopwarden.schemas import ToolCall
    >>> call = ToolCall(session_id="s", tool="sh", args="echo look 4; ls a4", output="look 4 a4")
    >>> plain = without_counters(classify(call), seq=4)
    >>> plain.args, plain.output
    (b'echo look N; ls a4', b'look N a4')
    """
    args, output, places = facts.args or b"", facts.output, _places(facts)
    if places is None:
        return None
    found: list[tuple[bytes, bytes]] = _NUMBER.findall(b"\n".join(places.findall(args)))
    counters = {(word, n) for word, n in found if len(n) < 9 and int(n) <= seq + _SLACK}
    if not counters:
        return None

    def masked(text: bytes) -> bytes:
        return _NUMBER.sub(
            lambda n: n[0].rstrip(_DIGITS) + b"N" if n.groups() in counters else n[0], text
        )

    if output and len(output) <= _LONGEST:
        output = masked(output)
    return replace(facts, args=places.sub(lambda place: masked(place[0]), args), output=output)


def _places(facts: CallFacts) -> re.Pattern[bytes] | None:
    """To a tool that acts or clicks, a numbered label is the very thing that it works on."""
    tool, args = facts.tool, facts.args or b""
    if tool.role == "change":
        return _IN_A_WRITE
    if tool.kind == "clicks" or len(args) > _LONGEST:
        return None
    if tool.kind == "acts" or b"<<" in args or b">>" in args:
        return _IN_AN_ACTION
    return _IN_A_COMMAND if tool.runs_code else _IN_A_QUERY

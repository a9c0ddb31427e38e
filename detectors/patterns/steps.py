"""What the patterns read, and what they report."""

from typing import Literal, get_args
from zlib import crc32

from msgspec import Struct

from ..classify.call_effects import CallEffects

Pattern = Literal["retry", "verify", "refine", "chain", "decompose", "branch", "escalate"]
PATTERNS: tuple[Pattern, ...] = get_args(Pattern)


class Step(Struct, gc=False):
    """A call, reduced to what the patterns need."""

    seq: int
    number: int  # among the session's calls, from 1
    tool: str
    effects: CallEffects
    text: str | None  # the values of its arguments; None if unknown
    output: bytes  # the start and the end of it
    ok: bool | None  # None with neither a status nor an output


class Instance(Struct, frozen=True, gc=False):
    """One occurrence of a pattern. `success` is None where its own calls do not tell."""

    pattern: Pattern
    seqs: tuple[int, ...]
    success: bool | None
    subject: str = ""  # the file, or the text that was passed on


def checksum(text: str) -> int:
    """A checksum to store in place of a text. That of an empty text is 0."""
    return crc32(text.encode(errors="replace"))

"""What the patterns read, and what they report."""

from typing import Literal, get_args
from zlib import crc32

from msgspec import Struct

Pattern = Literal["retry", "verify", "refine", "chain", "decompose", "branch", "escalate"]
PATTERNS: tuple[Pattern, ...] = get_args(Pattern)


class Deed(Struct, gc=False):
    """What a call sets out to do, whatever its tool is named. One shell command may do several."""

    program: str = ""  # the first that a shell command runs
    changes: bool = False
    path: str = ""  # the file that it changes, if that can be told
    checks: bool = False
    script: str = ""  # the file that the check runs, unless a test runner does
    plans: bool = False
    muses: bool = False  # it only thinks aloud or keeps a list
    abandons: bool = False
    escalates: bool = False
    mixed: bool = False  # it runs many programs, so its length says nothing of its change
    notable: bool = False  # it does any of these things

    def __post_init__(self) -> None:
        self.notable = self.changes or self.checks or self.muses or self.abandons or self.escalates


class Step(Struct, gc=False):
    """A call, reduced to what the patterns need."""

    seq: int
    number: int  # among the session's calls, from 1
    tool: str
    deed: Deed
    text: str | None  # the values of its arguments; None if unknown
    output: bytes  # the start and the end of it
    ok: bool | None  # None with neither a status nor an output


class Instance(Struct, frozen=True, gc=False):
    """One occurrence of a pattern. `success` is None where its own calls do not tell."""

    pattern: Pattern
    seqs: tuple[int, ...]
    success: bool | None
    subject: str = ""  # the file, or the text that was passed on


def mark(text: str) -> int:
    """Stands for a text in stored state. That of an empty text is 0."""
    return crc32(text.encode(errors="replace"))


def vocabulary(names: str) -> frozenset[str]:
    return frozenset(names.split())

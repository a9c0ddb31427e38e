"""What a session's models have said since a tool call last got it anywhere."""

from typing import Literal

from msgspec import Struct, field
from xxhash import xxh32_digest as digest

from .window import Call

_SAID_BYTES = 512  # 256 terms
_KEPT_TURNS = 8


class Turn(Struct, array_like=True, gc=False):
    """What a session remembers of a model turn."""

    ts: float | None
    agent: str  # cut short
    text: bytes  # a sample


class Retries(Struct, array_like=True, gc=False):
    """The turns that have failed since the last that did not."""

    since: float | None
    count: int = 0
    agents: list[str] = []
    waits: list[float] = []  # the first, the longest before the last, and the last


class Talk(Struct, array_like=True, gc=False):
    """`said` holds two-byte digests end to end, oldest first."""

    idle_turns: int = 0  # since the last tool call, or the last turn with much that was new
    seqs: list[int] = []  # of the last turns that gained nothing
    last: Turn | None = None
    said: bytearray = field(default_factory=bytearray)
    retries: Retries | None = None

    def check_and_add(self, digests: list[bytes]) -> list[bool]:
        """Add the digests, and return for each whether it was there already."""
        said = self.said
        known = [each in said for each in digests]
        said += b"".join(each for each, old in zip(digests, known, strict=True) if not old)
        del said[:-_SAID_BYTES]
        return known

    def check_and_add_name(self, kind: Literal["speaker", "subject", "error"], name: bytes) -> bool:
        return self.check_and_add([digest(b"%s %s" % (kind.encode(), name))[:2]])[0]

    def add_evidence(self, seq: int) -> None:
        self.seqs = [*self.seqs[1 - _KEPT_TURNS :], seq]

    @property
    def evidence(self) -> list[Call]:
        """The turns that gained nothing, in the form in which a finding cites calls."""
        return [Call(seq, None, "", None, b"", False) for seq in self.seqs]

"""What a session's models have said since a tool call last got it anywhere."""

from msgspec import Struct, field

from .window import Call

_SAID_BYTES = 512  # 256 terms
_KEPT_TURNS = 8


class Talk(Struct, array_like=True, gc=False):
    """`said` holds two-byte digests end to end, oldest first."""

    turns: int = 0  # since the last tool call
    errors: int = 0  # in a row
    seqs: list[int] = []  # of the last turns that gained nothing
    last: Call | None = None  # the last turn, with its agent in place of a tool
    verdict: str = ""  # the name of the progress rule that applied to it
    said: bytearray = field(default_factory=bytearray)  # of terms, errors and who has spoken
    first_error_ts: float | None = None
    waits: list[float] = []  # between errors: the first, the longest before the last, and the last

    def check_and_add(self, digests: list[bytes]) -> list[bool]:
        """Add the digests, and return for each whether it was there already."""
        said = self.said
        known = [digest in said for digest in digests]
        said += b"".join(digest for digest, old in zip(digests, known, strict=True) if not old)
        del said[:-_SAID_BYTES]
        return known

    def add_evidence(self, seq: int) -> None:
        self.seqs = [*self.seqs[1 - _KEPT_TURNS :], seq]

    @property
    def evidence(self) -> list[Call]:
        """The turns that gained nothing, in the form in which a finding cites calls."""
        return [Call(seq, None, "", None, b"", False) for seq in self.seqs]

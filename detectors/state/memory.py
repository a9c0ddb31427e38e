"""What a session has done and seen lately, in a few kilobytes."""

from collections.abc import Iterable

from msgspec import Struct, field

from .window import Call

_SEEN_BYTES = 960  # 240 digests: the last 80 calls or so
_LINES_BYTES = 2048  # 512 lines
_PARDONED = 64


class Memory(Struct, array_like=True, gc=False):
    """`seen` and `lines` hold four-byte digests end to end, oldest first."""

    window: list[Call] = []
    seen: bytearray = field(default_factory=bytearray)  # of calls, results and errors
    lines: bytearray = field(default_factory=bytearray)  # of lines of output
    pardoned: list[int] = []  # fingerprints of calls and results that an operator has allowed
    agent: str | None = None  # who made the last call

    def check_and_add(self, digest: bytes) -> bool:
        """Add the digest, and return whether it was there already."""
        seen = self.seen
        if seen.rfind(digest) >= 0:
            return True
        seen += digest
        del seen[:-_SEEN_BYTES]
        return False

    def new_lines(self, digests: list[bytes], most: int) -> list[bytes]:
        """Up to `most` of these lines that are new, last first: first lines seldom change."""
        found: list[bytes] = []
        find = self.lines.rfind
        for line in reversed(digests):
            if find(line) < 0:
                found.append(line)
                if len(found) == most:
                    break
        return found

    def add_lines(self, digests: Iterable[bytes]) -> None:
        self.lines += b"".join(digests)
        del self.lines[:-_LINES_BYTES]

    def forget(self) -> None:
        self.window = []
        self.forget_outputs()

    def forget_outputs(self) -> None:
        self.seen, self.lines = bytearray(), bytearray()

    def pardon(self) -> None:
        """Allow, from now on, what the session has been repeating."""
        repeated = [call for call in self.window if call.gain != "progress"]
        prints = [call.key for call in repeated] + [call.result for call in repeated]
        known = dict.fromkeys([*self.pardoned, *(p for p in prints if p is not None)])
        self.pardoned = list(known)[-_PARDONED:]

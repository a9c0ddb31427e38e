"""What a session has done and seen lately, in a few kilobytes."""

from collections.abc import Iterable

from msgspec import Struct, field
from xxhash import xxh3_64_intdigest as fingerprint

from .window import Call

_SEEN_BYTES = 960  # 240 digests: the last 80 calls or so
_LINES_BYTES = 2048  # 512 lines
_PARDONED = 64
_CITED = 24


class Memory(Struct, array_like=True, gc=False):
    """`seen` and `lines` hold four-byte digests end to end, oldest first."""

    window: list[Call] = []
    seen: bytearray = field(default_factory=bytearray)  # of calls, results and errors
    lines: bytearray = field(default_factory=bytearray)  # of lines of output
    pardoned: list[int] = []  # fingerprints of calls and results that an operator has allowed
    agent: str | None = None  # who made the last call
    cited: list[int] = []  # the same for the loops behind the last decisions, which a pardon allows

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

    def cite_loop(self) -> None:
        """Keep what the session is repeating, since a pardon may come after the window moves on."""
        self.cited = _latest([*self.cited, *self._repeated()], _CITED)

    def pardon(self) -> None:
        """Allow, from now on, what the session has been repeating."""
        self.pardoned = _latest([*self.pardoned, *self.cited, *self._repeated()], _PARDONED)
        self.cited = []

    def is_pardoned(self, call: Call) -> bool:
        if not self.pardoned:
            return False
        # Release 0.1.0 stored results without their tool.
        return any(each in self.pardoned for each in (call.key, _reply_of(call), call.result))

    def _repeated(self) -> list[int]:
        """The calls that made no progress, and the replies of those that were no repeats."""
        calls = [call for call in self.window if call.gain != "progress"]
        replies = [_reply_of(call) for call in calls if not call.repeated]
        return [each for each in (*(call.key for call in calls), *replies) if each is not None]


def _reply_of(call: Call) -> int | None:
    """A fingerprint of the tool and its result."""
    return None if call.result is None else fingerprint(call.tool.encode(), call.result)


def _latest(fingerprints: list[int], most: int) -> list[int]:
    return [*dict.fromkeys(reversed(fingerprints))][:most][::-1]

"""What a session has done and seen lately, in a few kilobytes."""

from collections.abc import Iterable

from msgspec import Struct, field
from xxhash import xxh3_64_intdigest as fingerprint

from .talk import Talk
from .window import Call

_SEEN_BYTES = 960  # 240 digests: the last 80 calls or so
_LINES_BYTES = 2048  # 512 lines
_OUTPUTS_BYTES, _OUTPUT_BYTES = 1000, 600
_FIRST_PAGES_BYTES, RECENT_PAGES_BYTES = 256, 24
_PARDONED = 64
_CITED = 24

CUT = b"\n\0"  # ends an output that is remembered only in part


class Wait(Struct, array_like=True, gc=False):
    """Since when an agent has been told, with no progress, that work is under way."""

    since: float
    polls: int = 0


class Memory(Struct, array_like=True, gc=False):
    """`seen` and `lines` hold four-byte digests end to end, oldest first."""

    window: list[Call] = []
    seen: bytearray = field(default_factory=bytearray)  # of calls, results and errors
    lines: bytearray = field(default_factory=bytearray)  # of lines of output
    pardoned: list[int] = []  # fingerprints of calls and results that an operator has allowed
    agent: str | None = None  # who made the last call
    cited: list[int] = []  # the same for the loops behind the last decisions, which a pardon allows
    talk: Talk | None = None
    outputs: list[bytes] = []  # the starts of the last new ones, latest first
    pages: bytes = b""  # two-byte digests of a few lines from each page that it has read
    furthest: int = 0  # the highest position at which such a page began
    outlines: dict[int, int] = {}  # the last calls' keys, by a fingerprint that leaves out digits
    wait: Wait | None = None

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

    def add_output(self, output: bytes, in_series: bool) -> None:
        """In a series of like calls it replaces the last, so that the list behind them stays."""
        latest = output if len(output) <= _OUTPUT_BYTES else output[:_OUTPUT_BYTES] + CUT
        kept, room = [latest], _OUTPUTS_BYTES - len(latest)
        for older in self.outputs[1:] if in_series else self.outputs[:2]:
            if len(older) > room:
                kept.append(older[:room] + CUT)
                break
            kept.append(older)
            room -= len(older)
        self.outputs = kept

    def add_page(self, digests: Iterable[bytes]) -> None:
        """The first pages are kept, since a second sweep starts with them, and the last few."""
        pages = self.pages + b"".join(digests)
        self.pages = pages[:_FIRST_PAGES_BYTES] + pages[_FIRST_PAGES_BYTES:][-RECENT_PAGES_BYTES:]

    def forget(self) -> None:
        self.window, self.talk, self.wait = [], None, None
        self.outlines, self.furthest = {}, 0
        self.forget_outputs()

    def forget_outputs(self) -> None:
        self.seen, self.lines = bytearray(), bytearray()
        self.outputs, self.pages = [], b""

    def cite_loop(self) -> None:
        """Keep what the session is repeating, since a pardon may come after the window moves on."""
        self.cited = _latest([*self.cited, *self._repeated()], _CITED)

    def cite_turn(self, rule: str) -> None:
        """A pardon allows every turn to which the same progress rule applies."""
        self.cited = _latest([*self.cited, fingerprint(rule.encode())], _CITED)

    def is_pardoned_turn(self, rule: str) -> bool:
        return fingerprint(rule.encode()) in self.pardoned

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

"""Whether an output tells an agent anything that it had not already been told.

Hashes come first. Noise is masked only on a small sample, or where a hash has shown a near match.
"""

from collections.abc import Callable, Iterable
from itertools import repeat
from typing import Any, cast

from xxhash import xxh32_digest as digest

from . import noise
from .findings import Gain
from .fingerprints import sample
from .memory import Memory
from .similarity import words

_ALWAYS_MASKED = 600  # bytes of output
_ERROR_SAMPLE = 400
_MORE_THAN_AN_ERROR = 2000
_SEARCH_RESULTS = 4000
_MOST_LINES = 160
_BRACES_AS_BREAKS = bytes.maketrans(b"{}", b"\n\n")


def without_noise(
    memory: Memory, key: int, output: bytes, mask: Callable[[bytes], bytes] | None = None
) -> bytes | None:
    """For a call made before: a digest of its output that noise, order and `mask` do not change.

    None for a long output of a shape that the call has not returned before.
    """
    if len(output) > _ALWAYS_MASKED and not memory.recall(digest(noise.shape(output), key)):
        return None
    clean = noise.denoised(output.lower().replace(b"\\n", b"\n"))  # as JSON writes it
    if noise.is_the_answer(output, clean):
        return None
    clean = mask(clean) if mask else clean
    return digest(b"\n".join(sorted(clean.split(b"\n"))), key)


def of_failure(memory: Memory, agent: int, call: bytes, output: bytes) -> Gain:
    """Two failures are the same if they differ only in noise and in what they quote of the call."""
    text, quoted = sample(output, _ERROR_SAMPLE), words(sample(call, _ERROR_SAMPLE))

    def known(gist: Iterable[bytes], kind: int) -> bool:
        return memory.recall(digest(b" ".join(sorted(gist)), agent + kind))

    gist = words(text) - quoted
    similar = known(filter(bytes.isalpha, gist), 1)
    same = known(gist, 2) or (similar and known(words(noise.denoised(text.lower())) - quoted, 3))
    if len(output) > _MORE_THAN_AN_ERROR and of_lines(memory, agent, output) == "progress":
        return "progress"  # such as the page that a browser shows after a failed click
    return "nothing" if same else "excused"


def of_search(memory: Memory, agent: int, args: Any, output: bytes) -> Gain:
    """The same documents are the same, in any order and whatever the query that found them."""
    values = cast("dict[str, Any]", args).values() if type(args) is dict else (args,)
    phrases = [value for value in values if type(value) is str and " " in value]
    if phrases and len(output) <= _SEARCH_RESULTS:
        for phrase in phrases:
            output = output.replace(phrase.strip().encode(errors="replace"), b"")
        output = noise.without_ranking(output)
    return of_lines(memory, agent, output, 2 * _MOST_LINES)


def of_lines(memory: Memory, agent: int, output: bytes, most: int = _MOST_LINES) -> Gain:
    """Nothing is gained if every line has been seen, and little if nine in ten have."""
    if memory.recall(digest(output, agent)):
        return "nothing"
    if output.startswith((b"{", b"[{", b'["')):  # JSON: a line per record and per line of text
        if b"\\n" in output:
            output = output.replace(b"\\n", b"\n").replace(b'":"', b"\n").replace(b'","', b"\n")
        output = output.translate(_BRACES_AS_BREAKS).strip()
    lines = output.split(b"\n", most)  # the rest is one piece, so any change in it is new
    digests = list(map(digest, filter(None, lines), repeat(agent)))
    if len(lines) > most and memory.unseen(digests[-1:], 1):
        unseen, tolerated = digests, 0
    else:
        tolerated = min(len(digests) // 10, 3)
        unseen = memory.unseen(digests, tolerated + 1)
        in_the_frame = unseen and unseen[-1] not in digests[2:-2]
        if in_the_frame and _only_the_frame_is_new(memory, lines, digests):
            return "nothing"
    if len(unseen) > tolerated:
        memory.learn(digests)
        return "progress"
    memory.learn(unseen)
    return "excused" if unseen else "nothing"


def _only_the_frame_is_new(memory: Memory, lines: list[bytes], digests: list[bytes]) -> bool:
    """Whether known lines have come back with something like "Lines 20-60 of 300" around them."""
    if len(digests) <= 4 or memory.unseen(digests[2:-2], 1):
        return False
    pairs = [*zip(filter(None, lines), digests, strict=True)]
    frame = pairs[:2] + pairs[-2:]
    return all(known in memory.lines or noise.names_a_range(line) for line, known in frame)

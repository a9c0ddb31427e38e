"""Whether an output tells an agent anything that it had not already been told.

Each function here also adds the output to the session's memory. Masking noise is slow, so it is
done only on a small sample, or where a hash has shown a near match.
"""

from collections.abc import Callable, Iterable
from itertools import repeat
from typing import Any, Literal, cast

from xxhash import xxh32_digest as digest

from ..state.memory import Memory
from ..text import noise
from ..text.similarity import words
from ..text.values import sample

# How much of an output is new: much of it, hardly any, or none.
Novelty = Literal["new", "slight", "none"]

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
    is_long = len(output) > _ALWAYS_MASKED
    if is_long and not memory.check_and_add(digest(noise.shape(output), key)):
        return None
    clean = noise.denoised(output.lower().replace(b"\\n", b"\n"))  # as JSON writes it
    if noise.is_the_answer(output, clean):
        return None
    clean = mask(clean) if mask else clean
    return digest(b"\n".join(sorted(clean.split(b"\n"))), key)


def of_failure(memory: Memory, agent: int, call: bytes, output: bytes) -> Novelty:
    """Two failures are the same if they differ only in noise and in what they quote of the call."""
    text, quoted = sample(output, _ERROR_SAMPLE), words(sample(call, _ERROR_SAMPLE))

    def known(gist: Iterable[bytes], kind: int) -> bool:
        return memory.check_and_add(digest(b" ".join(sorted(gist)), agent + kind))

    gist = words(text) - quoted
    similar = known(filter(bytes.isalpha, gist), 1)
    same = known(gist, 2) or (similar and known(words(noise.denoised(text.lower())) - quoted, 3))
    if len(output) > _MORE_THAN_AN_ERROR and of_lines(memory, agent, output) == "new":
        return "new"  # such as the page that a browser shows after a failed click
    return "none" if same else "slight"


def of_search(memory: Memory, agent: int, args: Any, output: bytes) -> Novelty:
    """Compare search results by line, without their ranks, scores and echo of the query."""
    values = cast("dict[str, Any]", args).values() if type(args) is dict else (args,)
    phrases = [value for value in values if type(value) is str and " " in value]
    if phrases and len(output) <= _SEARCH_RESULTS:
        for phrase in phrases:
            output = output.replace(phrase.strip().encode(errors="replace"), b"")
        output = noise.without_ranking(output)
    return of_lines(memory, agent, output, 2 * _MOST_LINES)


def of_lines(memory: Memory, agent: int, output: bytes, most: int = _MOST_LINES) -> Novelty:
    """None if every line has been seen, and slight if nine in ten have."""
    if memory.check_and_add(digest(output, agent)):
        return "none"
    if output.startswith((b"{", b"[{", b'["')):  # JSON: a line per record and per line of text
        if output.find(b"\\n") >= 0:
            output = output.replace(b"\\n", b"\n").replace(b'":"', b"\n").replace(b'","', b"\n")
        output = output.translate(_BRACES_AS_BREAKS).strip()
    lines = output.split(b"\n", most)  # the rest is one piece, so any change in it is new
    digests = list(map(digest, filter(None, lines), repeat(agent)))
    if len(lines) > most and memory.new_lines(digests[-1:], 1):
        unseen, tolerated = digests, 0
    else:
        tolerated = min(len(digests) // 10, 3)
        unseen = memory.new_lines(digests, tolerated + 1)
        at_the_edges = unseen and unseen[-1] not in digests[2:-2]
        if at_the_edges and _only_a_range_heading_is_new(memory, lines, digests):
            return "none"
    if len(unseen) > tolerated:
        memory.add_lines(digests)
        return "new"
    memory.add_lines(unseen)
    return "slight" if unseen else "none"


def _only_a_range_heading_is_new(memory: Memory, lines: list[bytes], digests: list[bytes]) -> bool:
    """Whether known lines have come back with something like "Lines 20-60 of 300" around them."""
    if len(digests) <= 4 or memory.new_lines(digests[2:-2], 1):
        return False
    pairs = [*zip(filter(None, lines), digests, strict=True)]
    edges = pairs[:2] + pairs[-2:]
    return all(known in memory.lines or noise.names_a_range(line) for line, known in edges)

"""How alike two short texts are."""

import re

from rapidfuzz.distance import Levenshtein

_WORDS_ONLY = bytes(
    byte if byte > 127 or chr(byte).isalnum() or chr(byte) == "_" else ord(" ")
    for byte in bytes(range(256)).lower()
)
_NUMBER = re.compile(rb"\d+")


def words(text: bytes) -> set[bytes]:
    return set(text.translate(_WORDS_ONLY).split())


def alike(first: bytes, second: bytes, threshold: float) -> bool:
    """Whether the mean of edit similarity and token Jaccard reaches `threshold`.

    >>> alike(b"how to rotate the webhook key", b"How to rotate the webhook key?", 0.85)
    True
    >>> alike(b"src/billing/tax.py", b"src/billing/fee.py", 0.85)
    False
    """
    if first == second:
        return True
    floor = max(2 * threshold - 1, 0)  # below this, even equal words cannot make up for it
    edit = Levenshtein.normalized_similarity(first, second, score_cutoff=floor)
    if not edit and floor:
        return False
    ours, theirs = words(first), words(second)
    jaccard = len(ours & theirs) / (len(ours | theirs) or 1)
    return (edit + jaccard) / 2 >= threshold


def reworded(first: bytes, second: bytes, threshold: float) -> bool:
    """Alike, and not because one name or number stands in for another, as in batch work.

    >>> reworded(b"list all of my open billing tickets", b"list all my open billing tickets", 0.85)
    True
    >>> reworded(b"cp -r -v src/app/ui/css/a.css out/", b"cp -r -v src/app/ui/css/b.css out/", 0.85)
    False
    """
    if not alike(first, second, threshold):
        return False
    ours, theirs = ({word.removesuffix(b"s") for word in words(text)} for text in (first, second))
    return (ours <= theirs or theirs <= ours) and _NUMBER.findall(first) == _NUMBER.findall(second)

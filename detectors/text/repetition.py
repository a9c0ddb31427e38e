"""Recognises a text that has degenerated into repetition, in any language."""

READ = 16_384  # bytes at the end of a text

_SHORTEST = 240  # bytes
_STRETCH = 800
_PIECE = 20
_COPIES = 4
_ENDING = 60  # bytes that may be a notice that the text was cut short


def is_degenerate(text: bytes) -> bool:
    """Whether each piece of a long stretch, at its end or its middle, occurs again and again.

    A table or a list repeats itself too, but some piece of each row is its own.

    >>> is_degenerate(b"Done. " + b"I will check. " * 40), is_degenerate(b"I will check. " * 3)
    (True, False)
    >>> is_degenerate(b"".join(b"| build-%d | passed | none |\\n" % row for row in range(40)))
    False
    """
    if len(text) < _SHORTEST:
        return False
    text = text[-READ:]
    return ends_in_repetition(text) or _recurs_before((len(text) + _stretch(text)) // 2, text)


def ends_in_repetition(text: bytes) -> bool:
    """The same for its end alone. Pass no more than the last `READ` bytes."""
    return len(text) >= _SHORTEST and _recurs_before(len(text) - _ENDING, text)


def _stretch(text: bytes) -> int:
    return min(_STRETCH, len(text) * 3 // 5)


def _recurs_before(end: int, text: bytes) -> bool:
    pieces = (text[at : at + _PIECE] for at in range(end - _stretch(text), end, _PIECE))
    return all(text.count(piece) >= _COPIES for piece in pieces)

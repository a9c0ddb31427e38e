"""Recognises a text that has degenerated into repetition, in any language."""

_SHORTEST = 240  # bytes
_READ = 16_384  # bytes at the end of a text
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
    text = text[-_READ:]
    end, size = len(text) - _ENDING, min(_STRETCH, len(text) * 3 // 5)
    middle = (len(text) + size) // 2
    return _recurs(text, end - size, end) or _recurs(text, middle - size, middle)


def _recurs(text: bytes, start: int, end: int) -> bool:
    pieces = (text[at : at + _PIECE] for at in range(start, end, _PIECE))
    return all(text.count(piece) >= _COPIES for piece in pieces)

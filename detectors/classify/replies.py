"""What a reply says, by its words. Failures are in `failures.py`."""

import re
from functools import lru_cache

from ..text.similarity import words
from . import vocabulary
from .vocabulary import reply_pattern

RECEIPT = 100  # bytes: a shorter reply may only confirm that something was done
MESSAGE = 240  # a shorter one is read as a whole; of a longer one, only the ends are

_OPENS_AS_EMPTY = reply_pattern("opens_as_empty")
_EMPTY = reply_pattern("empty")
_RECEIPT = reply_pattern("receipt")
_CREATION = reply_pattern("creation")
_WAITING = reply_pattern("waiting", prefix=r"\b")
_FINISHED = reply_pattern("finished")
_FAILED_CHECK = reply_pattern("failed_check")
_FAILED_COUNT = re.compile(rb" failed(?<=\d failed)(?<!\D0 failed)")
_COURTESIES = {word.encode() for word in vocabulary.words("words", "courtesies")}

_cached = lru_cache(maxsize=4096)  # short replies recur


@_cached
def is_empty(message: bytes) -> bool:
    """Whether it says that nothing was found."""
    text = message.lower()
    return bool(_OPENS_AS_EMPTY.match(text) or _EMPTY.search(b" " + text.lstrip(b"([")))


def is_receipt(message: bytes) -> bool:
    """Whether it says that something was done, or only warns."""
    return _RECEIPT.search(message.lower()) is not None


def announces_creation(message: bytes) -> bool:
    return _CREATION.search(message.lower()) is not None


@_cached
def is_waiting(ends: bytes) -> bool:
    """Whether it says that work is under way, or to try again later."""
    return _WAITING.search(ends.lower()) is not None


def is_finished(start: bytes) -> bool:
    """Whether the answer to a poll says that there is nothing to wait for."""
    return _FINISHED.search(start.lower()) is not None


def reports_failed_checks(output: bytes) -> bool:
    """A check's exit status is often lost in a pipe, but its summary says how it went.

    >>> reports_failed_checks(b"2 failed, 3 passed"), reports_failed_checks(b"5 passed; 0 failed")
    (True, False)
    """
    end = b" " + output[-MESSAGE:]
    return bool(_FAILED_COUNT.search(end) or _FAILED_CHECK.search(end))


def substance(message: bytes) -> set[bytes]:
    """The words of a message that are more than an acknowledgement."""
    return words(message) - _COURTESIES

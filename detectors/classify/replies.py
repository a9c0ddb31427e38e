"""What a reply says, by its words."""

import re
from functools import lru_cache

from msgspec import Struct

from ..text.similarity import words
from . import vocabulary
from .vocabulary import reply_pattern

RECEIPT = 100  # bytes: a shorter reply may only confirm that something was done
MESSAGE = 240  # a shorter one is read as a whole; of a longer one, only the ends are

_OPENING = re.compile(
    rb"\s*+\W{0,3}+(?:(?P<service>%s)|%s)"
    % (reply_pattern("opens_as_service_error").pattern, reply_pattern("opens_as_failure").pattern)
)
_OPENS_AS_EMPTY = reply_pattern("opens_as_empty")
_ENDS_AS_FAILURE = reply_pattern("ends_as_failure", "exit_code")
_EXIT_CODE = reply_pattern("exit_code")
_FAILURE = reply_pattern("failure")
_SERVICE_ERROR = reply_pattern("service_error")
_SERVICE_DOWN = reply_pattern("service_error", "service_hints")
_SERVICE_STATUS = reply_pattern("service_status")
_EMPTY = reply_pattern("empty")
_RECEIPT = reply_pattern("receipt")
_CREATION = reply_pattern("creation")
_WAITING = reply_pattern("waiting", prefix=r"\b")
_FAILED_CHECK = reply_pattern("failed_check")
_FAILED_COUNT = re.compile(rb" failed(?<=\d failed)(?<!\D0 failed)")
_COURTESIES = {word.encode() for word in vocabulary.words("words", "courtesies")}

_cached = lru_cache(maxsize=4096)  # short replies recur


class Failure(Struct, frozen=True, gc=False):
    """The words by which a reply reads as a failure."""

    phrase: bytes = b""  # if they stand within the reply; empty if it opens with them
    of_service: bool = False  # a server refused, or could not be reached


def failure_in(reply: bytes, is_content: bool = False) -> Failure | None:
    """For a call with no `status`. Content may end with an error, as a log does, and be none.

    >>> failure_in(b"503 Service Unavailable"), failure_in(b"Failed: 0, Passed: 12")
    (Failure(phrase=b'', of_service=True), None)
    """
    if found := _in_message(reply) if len(reply) <= MESSAGE else _at_start(reply):
        return found
    last_line = reply[-MESSAGE:].rstrip().rpartition(b"\n")[2].lower()
    if last_line.find(b":") < 0 and last_line.find(b"code") < 0:
        return None
    match = (_EXIT_CODE if is_content else _ENDS_AS_FAILURE).search(last_line)
    return Failure(match[0]) if match else None


@_cached
def _in_message(reply: bytes) -> Failure | None:
    text = reply.lower()
    opening = _at_start(text)
    if match := _SERVICE_ERROR.search(text):
        return Failure(b"" if opening or not match.start() else match[0], of_service=True)
    if opening is None and (match := _FAILURE.search(text)):
        return Failure(match[0])
    return opening


def _at_start(reply: bytes) -> Failure | None:
    match = _OPENING.match(reply[:MESSAGE].lower())
    return Failure(of_service=match.lastgroup == "service") if match else None


def service_failure(error: bytes) -> str | None:
    """The words or the status code with which an error says that a service is down, if it does."""
    text = error.lower()
    if match := _SERVICE_DOWN.search(text):
        return match[0].decode()
    match = _SERVICE_STATUS.search(text)
    return match[1].decode() if match else None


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

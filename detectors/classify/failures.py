"""Whether a reply that came with no `status` is a failure, and how sure that is."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal

import orjson

from . import vocabulary
from .replies import MESSAGE
from .vocabulary import reply_pattern

Failure = Literal[
    "error",  # the `status` says so, or the reply is a short error message
    "refusal",  # the reply is a server's short refusal, such as "503 Service Unavailable"
    "mentioned",  # the reply reports a failure, but may hold other content too
]

_OPENING = re.compile(
    rb"\s*+\W{0,3}+(?:(?P<error>%s)|(?P<refusal>%s)|(?P<mentioned>%s))"
    % (
        reply_pattern("opens_as_error").pattern,
        reply_pattern("opens_as_refusal", "service_error").pattern,
        reply_pattern("opens_with_errors").pattern,
    )
)
_ERROR = reply_pattern("error")
_SERVICE_ERROR = reply_pattern("service_error", "service_status")
_SERVICE_DOWN = reply_pattern("service_error", "service_hints")
_STATUS_CODE = reply_pattern("status_code")
_ENDING = re.compile(rb"[:\]] (%s)" % reply_pattern("ends_as_failure", "service_error").pattern)
_EXIT_CODE = reply_pattern("exit_code")
_FIELDS = {
    name: re.compile(value.encode())
    for names, value in vocabulary.TABLES["failure_fields"].items()
    for name in names.split()
}
_LONGEST_JSON = 2000  # bytes; a longer object is taken for content


def failure_in(reply: bytes, args: bytes, reads: bool) -> Failure | None:
    """`reads` says that the tool returns content, which may end with an error as a log does.

    Words within the reply prove nothing if `args` holds them too, as after a `grep` for them.

    >>> [failure_in(reply, b"", False) for reply in (b"Error: no", b"HTTP 503", b"Failed: 0")]
    ['error', 'refusal', None]
    """
    if len(reply) <= MESSAGE:
        failure, words = _in_message(reply)
    else:
        failure, words = "mentioned" if _OPENING.match(reply[:MESSAGE].lower()) else None, b""
    is_json = reply.startswith((b"{", b"[{"))
    if failure is None and is_json and _fields_report_failure(reply):
        return "mentioned"
    if failure is None:
        failure, words = _in_last_line(reply, is_content=reads or is_json)
    return None if words and words in args[:MESSAGE].lower() else failure


def service_failure(error: bytes) -> str | None:
    """The words or the status code with which an error says that a service is down, if it does."""
    text = error.lower()
    if match := _SERVICE_DOWN.search(text):
        return match[0].decode()
    match = _STATUS_CODE.search(text)
    return match[1].decode() if match else None


@lru_cache(maxsize=4096)  # short replies recur
def _in_message(reply: bytes) -> tuple[Failure | None, bytes]:
    """The failure, and the words that show it unless the reply opens with them."""
    text = reply.lower()
    opening = _OPENING.match(text)
    if opening and opening.lastgroup != "mentioned":
        return "error" if opening.lastgroup == "error" else "refusal", b""
    if match := _ERROR.search(text):
        return "error", match[0]
    if match := _SERVICE_ERROR.search(text):
        return "mentioned", match[0]
    return "mentioned" if opening else None, b""


def _in_last_line(reply: bytes, is_content: bool) -> tuple[Failure | None, bytes]:
    line = reply[-MESSAGE:].rstrip().rpartition(b"\n")[2].lower()
    if _EXIT_CODE.search(line):
        return "mentioned", b""
    match = None if is_content else _ENDING.search(line)
    return ("mentioned", match[1]) if match else (None, b"")


@lru_cache(maxsize=4096)
def wraps_an_error(message: bytes) -> bool:
    return _fields_report_failure(message)


def _fields_report_failure(reply: bytes) -> bool:
    """Whether a field at the top of a JSON object does, as `"ok": false` would."""
    if not reply.startswith(b"{") or len(reply) > _LONGEST_JSON:
        return False
    # orjson reads deeper than it writes.
    with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
        fields: dict[str, Any] = orjson.loads(reply)
        return any(
            _FIELDS[name].match(orjson.dumps(fields[name])) for name in _FIELDS.keys() & fields
        )
    return False

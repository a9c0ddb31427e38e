"""Arguments and outputs as canonical bytes, so that equal values compare equal."""

from typing import Any, cast

import orjson

_REDACTED = frozenset({"__REDACTED__", "[REDACTED]", "<REDACTED>", "REDACTED"})
_LONGEST_MARKER = max(map(len, _REDACTED))


def is_unknown(value: Any) -> bool:
    """Absent, or wholly redacted: a value that must not be taken to equal any other."""
    if type(value) is str:
        return len(value) <= _LONGEST_MARKER and value.upper() in _REDACTED
    if type(value) is dict and value:
        for item in cast("dict[str, Any]", value).values():  # `all` takes three times as long
            if type(item) is not str or not is_unknown(item):
                return False
        return True
    return value is None


def as_bytes(value: Any) -> bytes | None:
    """Text as it is, anything else as JSON with sorted keys, and None for what is unknown."""
    if type(value) is str:
        if len(value) <= _LONGEST_MARKER and is_unknown(value):
            return None
        return value.encode("utf-8", "replace")
    return None if is_unknown(value) else orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


def sample(text: bytes, size: int) -> bytes:
    """The start and the end of a text, `size` bytes in all."""
    if len(text) <= size:
        return text
    return b"%s\xe2\x80\xa6%s" % (text[: size // 2], text[3 - size // 2 :])

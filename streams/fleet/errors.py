"""When two failures are the same failure."""

import re
from functools import lru_cache

from ...detectors.text import noise
from ...schemas.text import printable

# A service that is down says one of these, often amid the address or query of each caller.
_SERVICE_DOWN = re.compile(
    rb"""
        service\ (?:temporarily\ )?unavailable | bad\ gateway | gateway\ time-?out
      | internal\ server\ error | too\ many\ requests | rate[\ _]limit[\ _]?e(?:xceeded|rror)
      | connection\ (?:refused|reset|timed\ out) | (?:read|request)\ timed\ out
      | econn(?:refused|reset) | etimedout | name\ resolution | unreachable | overloaded
    """,
    re.VERBOSE,
)
_STATUS = re.compile(rb"(?:^|http|status|code|error|returned)\W{0,3}(429|50[0234]|529)\b")


@lru_cache(maxsize=2**14)
def signature(error: bytes) -> str:
    """A short text shared by calls that fail in the same way.

    >>> signature(b"Job 7fa9c2e1 died at 09:15:02")
    'job died at'
    >>> signature(b"GET /search?q=otters: 502 Bad Gateway")
    'bad gateway'
    >>> signature(b"HTTP 503 from /orders/17")
    '503'
    """
    text = error.lower()
    if found := _SERVICE_DOWN.search(text):
        return found[0].decode()
    if found := _STATUS.search(text):
        return found[1].decode()
    return printable(noise.denoised(text).decode(errors="ignore"), 400)

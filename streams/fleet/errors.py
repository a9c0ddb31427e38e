"""Groups the error messages of calls that fail in the same way."""

from functools import lru_cache

from ...detectors.classify.failures import service_failure
from ...detectors.text import noise
from ...schemas.text import printable


@lru_cache(maxsize=2**14)
def signature(error: bytes) -> str:
    """A short text shared by calls that fail in the same way.

    Of a service's error only the cause is kept, since the URL or query differs for each caller.

    >>> signature(b"Job 7fa9c2e1 died at 09:15:02")
    'job died at'
    >>> signature(b"GET /search?q=otters: 502 Bad Gateway")
    'bad gateway'
    >>> signature(b"HTTP 503 from /orders/17")
    '503'
    """
    if cause := service_failure(error):
        return cause
    return printable(noise.denoised(error.lower()).decode(errors="ignore"), 400)

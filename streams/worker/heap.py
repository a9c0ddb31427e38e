"""When freed memory goes back to the system. Only glibc needs telling."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_buffers() -> None:
    """Or it returns the megabytes of each fetch, and faults them in again for the next."""
    if _glibc:
        _glibc.mallopt(_M_MMAP_THRESHOLD, 2**25)
        _glibc.mallopt(_M_TRIM_THRESHOLD, 2**28)


def trim() -> None:
    """Or it keeps the pages of ended sessions for as long as a higher one is in use."""
    if _glibc:
        _glibc.malloc_trim(0)

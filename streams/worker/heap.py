"""Controls when freed memory is returned to the system. It does nothing without glibc."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_buffers() -> None:
    """Keep freed buffers for reuse: getting fresh pages for each fetch from Kafka is slow."""
    if _glibc:
        _glibc.mallopt(_M_MMAP_THRESHOLD, 2**25)
        _glibc.mallopt(_M_TRIM_THRESHOLD, 2**28)


def trim() -> None:
    """Give free pages back. By itself glibc returns only those at the top of the heap."""
    if _glibc:
        _glibc.malloc_trim(0)

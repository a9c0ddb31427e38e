"""Whether a call worked. Many runtimes send no status, so the output has to tell."""

import re
from typing import Any

import orjson

from ..text.values import is_unknown

_EDGE = 200  # bytes at each end of an output in which a failure is looked for

_OPENINGS = (
    *(b"error", b"fatal:", b"traceback", b"exception", b"failed", b"failure", b"invalid "),
    *(b"could not ", b"cannot ", b"unable to ", b"no such ", b"permission denied", b'{"error'),
    *(b"<tool_use_error>", b"an error occurred", b"your proposed edit has introduced"),
    *(b"found multiple ", b"no replacement was", b"string to replace not found"),
    *(b"exit code 1", b"exit code: 1", b"exit code 2", b"exit code: 2"),
)
_LAST_LINES = re.compile(
    rb"Error: |Exception: |ERROR: |error: |command not found|No such file or directory"
    rb'|Permission denied|(?:xit|eturn|with)[_ ]code"?:? ?[1-9]'
)
_FAILED_CHECKS = (
    b"FAILED",
    b"FAILURE",
    b"FAIL:",
    b"AssertionError",
    b"Traceback (most",
    b"npm ERR!",
)


def ends(output: Any, size: int) -> bytes | None:
    """The start and the end of an output, about `size` bytes in all. None if it is unknown."""
    if type(output) is str and len(output) > 12:
        half = size // 2
        text = output if len(output) <= size else f"{output[:half]}\0{output[-half:]}"
        data = text.encode(errors="replace")
    elif is_unknown(output):
        return None
    elif type(output) is str:
        return output.encode(errors="replace")
    else:
        data = orjson.dumps(output).replace(b"\\n", b"\n")
    return data if len(data) <= size + 1 else b"%s\0%s" % (data[: size // 2], data[-size // 2 :])


def worked(status: str | None, output: bytes | None, is_check: bool) -> bool | None:
    """None where there is neither a status nor an output to go by."""
    if status == "ok" and not is_check:
        return True
    if status == "error" or output is None:
        return None if status is None else status == "ok"
    if is_check:
        return not check_failed(output) and (status == "ok" or not looks_failed(output))
    return not looks_failed(output)


def looks_failed(output: bytes) -> bool:
    """
    >>> looks_failed(b"Error: no such user"), looks_failed(b"12: raise ValueError('no such user')")
    (True, False)
    """
    if output[:40].lstrip().lower().startswith(_OPENINGS):
        return True
    last_line = output[-_EDGE:].rstrip().rpartition(b"\n")[2]
    if last_line.find(b": ") < 0 > last_line.find(b"code"):
        return False
    return last_line.endswith(b"not found") or bool(_LAST_LINES.search(last_line))


def check_failed(output: bytes) -> bool:
    """A check's exit status is often lost in a pipe, but its summary says how it went.

    >>> check_failed(b"2 failed, 3 passed"), check_failed(b"5 passed; 0 failed")
    (True, False)
    """
    end = b" " + output[-_EDGE:]
    counted = end.count(b" failed") > end.count(b" 0 failed") and any(
        b"%d failed" % digit in end for digit in range(10)
    )
    return counted or any(map(end.__contains__, _FAILED_CHECKS))

"""What the times of calls say: a deliberate wait, a back-off, or one parallel batch."""

import re

from ..schemas.rules import Progress
from .findings import Call, Window
from .wording import asks_for_patience

_BACK_OFF = 1.25  # a wait this much longer than any before it is deliberate
_CAPPED = 6  # and one this much longer than the first may have reached its cap
_SLEEP = re.compile(rb'(?:\{"\w+":")?sleep [\d.]+[smh]?(?:"\})?')
_LONG_SLEEP = re.compile(rb"sleep (?:[3-9]\d|\d{3}|\d+m)")
_BLOCKS = re.compile(rb'"(?:yield|wait|block)\w*":(?:true|[1-9])')
_BLOCKED_SECONDS = 5.0


def rested(window: Window, call: Call, settings: Progress) -> bool:
    """Whether so long has passed that the world may have changed.

    A failure needs twice as long, since a call that times out is slow without being paced.
    """
    if not window or window[-1].ts is None or call.ts is None:
        return False
    return call.ts - window[-1].ts >= settings.pace_seconds * (2 if call.failed else 1)


def backing_off(window: Window, call: Call) -> bool:
    """Whether this retry has waited clearly longer than every one before it, or than the first."""
    waits: list[float] = []
    later = call
    for earlier in reversed(window):
        if earlier.key != call.key or earlier.ts is None or later.ts is None:
            break
        waits.append(later.ts - earlier.ts)
        later = earlier
    if len(waits) < 2:
        return False
    last, *before = waits
    capped = last >= max(_CAPPED * max(before[-1], 1), max(before) / 2)
    return capped or last >= max(_BACK_OFF * max(before), 1)


def in_parallel(window: Window, call: Call, settings: Progress) -> bool:
    """Whether it was issued with the call before it, and so before that result could be read."""
    later = call
    for earlier in reversed(window):
        if earlier.ts is None or later.ts is None:
            break
        if abs(later.ts - earlier.ts) >= settings.parallel_seconds:
            break
        if earlier.key == call.key:
            return False  # no batch holds one call twice: this is a fast loop
        later = earlier
    return later is not call


def waits_between(window: Window, call: Call) -> bool:
    """Whether it only lets time pass between other calls, which are then the ones to judge."""
    return bool(window) and window[-1].key != call.key and _is_wait(call)


def polls_slowly(window: Window, call: Call, output: bytes | None, settings: Progress) -> bool:
    """Whether it let a good while pass, and was told that the work is still under way."""
    if call.failed or not window:
        return False
    last = window[-2] if len(window) > 1 and _is_wait(window[-1]) else window[-1]
    if call.ts is None or last.ts is None:
        waited = _LONG_SLEEP.search(call.args + window[-1].args) is not None
    else:
        waited = call.ts - last.ts >= settings.pace_seconds / 3
    return waited and asks_for_patience((output or b"")[:400].lower())


def waits_for_process(window: Window, call: Call, output: bytes | None) -> bool:
    """Whether it was asked to block, did so, and came back with the process still running."""
    if call.failed or not _BLOCKS.search(call.args) or b"running" not in (output or b"")[:400]:
        return False
    before = window[-1].ts if window else None
    return call.ts is None or before is None or call.ts - before >= _BLOCKED_SECONDS


def _is_wait(call: Call) -> bool:
    return call.tool.lower() in ("sleep", "wait") or _SLEEP.fullmatch(call.args) is not None

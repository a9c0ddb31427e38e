"""What the times of calls say: a deliberate wait, a back-off, or one parallel batch."""

import re

from ...schemas.events import ToolCall
from ...schemas.rules import Rules
from ..classify.replies import MESSAGE, is_finished
from ..classify.tools import tool_named
from ..state.memory import Wait
from ..state.window import Call, Window
from .comparison import Comparison

_BACK_OFF = 1.25  # a wait this much longer than any before it is deliberate
_CAPPED = 6  # and one this much longer than the first may have reached its cap
_SLEEP = re.compile(rb'(?:\{"\w+":")?sleep [\d.]+[smh]?(?:"\})?')
_LONG_SLEEP = re.compile(rb"sleep (?:[3-9]\d|\d{3}|\d+m)")
_BLOCKS = re.compile(rb'"(?:yield|wait|block)\w*":(?:true|[1-9])')
_BLOCKED_SECONDS = 5.0
_SHORT_WAIT = 0.6  # of `pace_seconds`
_POLL_SECONDS, _RETRY_SECONDS = 0.5, 2.5  # on average; anything faster is not waiting


def follows_a_long_gap(window: Window, event: ToolCall, settings: Rules) -> bool:
    """Whether so long has passed that the world may have changed.

    A call whose `status` is `error` needs twice as long: it may have spent the time timing out.
    """
    if not window or window[-1].ts is None or event.ts is None:
        return False
    gap = event.ts - window[-1].ts
    return gap >= settings.progress.pace_seconds * (2 if event.status == "error" else 1)


def is_backing_off(c: Comparison) -> bool:
    """Whether this retry has waited clearly longer than every one before it, or than the first."""
    waits: list[float] = []
    later = call = c.call
    for earlier in reversed(c.memory.window):
        if earlier.key != call.key or earlier.ts is None or later.ts is None:
            break
        waits.append(later.ts - earlier.ts)
        later = earlier
    return is_back_off(waits[::-1])


def is_back_off(waits: list[float]) -> bool:
    """
    >>> is_back_off([1, 2, 4]), is_back_off([1, 8, 8]), is_back_off([4, 4, 4])
    (True, True, False)
    """
    if len(waits) < 2:
        return False
    *before, last = waits
    capped = last >= max(_CAPPED * max(before[0], 1), max(before) / 2)
    return capped or last >= max(_BACK_OFF * max(before), 1)


def is_a_short_wait(seconds: float, polls: int, failing: bool, settings: Rules) -> bool:
    """Whether these polls, or retries, have lasted only a minute or so, and are no busy loop."""
    least = polls * (_RETRY_SECONDS if failing else _POLL_SECONDS)
    return least <= seconds < settings.progress.pace_seconds * _SHORT_WAIT


def add_to_short_wait(c: Comparison) -> bool:
    """Count this repeat if it belongs to a wait. True if it does, and the wait is still short."""
    memory, ts = c.memory, c.call.ts
    began = memory.window[-1].ts if memory.window else None
    if ts is None or began is None or not c.call.repeated:
        return False
    if memory.wait is None and _is_a_poll(c):
        memory.wait = Wait(began)
    if memory.wait is None:
        return False
    memory.wait.polls += 1
    return is_a_short_wait(ts - memory.wait.since, memory.wait.polls, c.facts.failed, c.settings)


def _is_a_poll(c: Comparison) -> bool:
    """Whether the reply says to wait, or the agent shows that it means to."""
    facts, last = c.facts, c.memory.window[-1]
    if facts.failed:
        return facts.service_error or bool(facts.waiting) or _is_sleep(last)
    if facts.tool.kind == "acts":
        return False
    if facts.waiting or _is_sleep(last) or (b"sleep " in last.args and not _is_sleep(c.call)):
        return True
    asks_again = facts.tool.polls and last.key == c.call.key
    return asks_again and not is_finished((facts.output or b"")[:MESSAGE])


def is_in_a_parallel_batch(c: Comparison) -> bool:
    """Whether it was issued with the call before it, and so before that result could be read."""
    later = call = c.call
    for earlier in reversed(c.memory.window):
        if earlier.ts is None or later.ts is None:
            break
        if abs(later.ts - earlier.ts) >= c.settings.progress.parallel_seconds:
            break
        if earlier.key == call.key:
            return False  # no batch holds one call twice: this is a fast loop
        later = earlier
    return later is not call


def sleeps_between_calls(c: Comparison) -> bool:
    """Whether it only lets time pass: between other calls, which are then judged, or for long."""
    call, window = c.call, c.memory.window
    if not (window and _is_sleep(call)):
        return False
    if window[-1].key != call.key:
        return True
    before = window[-1].ts
    slept = 0.0 if call.ts is None or before is None else call.ts - before
    return slept >= c.settings.progress.pace_seconds / 3 and not (c.facts.failed or c.is_long_idle)


def polls_slowly(c: Comparison) -> bool:
    """Whether it waited for a third of `pace_seconds`, and the work is still under way."""
    call, window = c.call, c.memory.window
    if c.facts.failure == "error" or not window:
        return False
    last = window[-2] if len(window) > 1 and _is_sleep(window[-1]) else window[-1]
    if call.ts is None or last.ts is None:
        waited = _LONG_SLEEP.search(call.args + window[-1].args) is not None
    else:
        waited = call.ts - last.ts >= c.settings.progress.pace_seconds / 3
    return waited and c.facts.waiting == "at_start"  # at the end, it may be a page's footer


def waits_for_a_process(c: Comparison) -> bool:
    """Whether it was asked to block, did so, and came back with the process still running."""
    call, window, output = c.call, c.memory.window, c.facts.output
    if (
        c.facts.failure == "error"
        or not _BLOCKS.search(call.args)
        or b"running" not in (output or b"")[:400]
    ):
        return False
    before = window[-1].ts if window else None
    return call.ts is None or before is None or call.ts - before >= _BLOCKED_SECONDS


def _is_sleep(call: Call) -> bool:
    return tool_named(call.tool).sleeps or _SLEEP.fullmatch(call.args) is not None

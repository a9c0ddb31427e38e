"""How much a call that gained nothing counts on the ladder."""

from ..classify.replies import RECEIPT
from ..state.window import WARN_ONLY, Weight, since_progress
from . import pace
from .comparison import Comparison
from .rules import is_routine_step

_PAGE = 4000  # bytes: a longer output may be a whole screen, which need not show what the call did


def weight_of(c: Comparison) -> Weight:
    """A short wait is never enough for a stop, nor is looking at a few things once more."""
    if pace.add_to_short_wait(c):
        return WARN_ONLY
    if c.basis == "sweeps" or (c.after_other_work and c.second_sighting and not is_routine_step(c)):
        return "single" if c.is_long_idle else WARN_ONLY
    return "double" if _is_futile(c) else "single"


def _is_futile(c: Comparison) -> bool:
    """Whether the agent has just seen that this gains nothing, and was not told to wait."""
    call, window, output = c.call, c.memory.window, c.facts.output or b""
    if c.facts.tool.moves and len(output) < RECEIPT and not c.facts.failed:
        return False
    idle = since_progress(window)
    if len(output) >= _PAGE:
        idle = idle[-1:]
    if call.key is None or call.key not in [other.key for other in idle]:
        alike = [o for o in idle if o.result == call.result is not None and o.tool == call.tool]
        if [other.gain for other in alike].count("nothing") < 2:
            return False
    repeats = [other.gain for other in window if other.key == call.key and other.repeated]
    if repeats.count("progress") >= 2:
        return False  # a poll that has been advancing
    return not c.facts.waiting

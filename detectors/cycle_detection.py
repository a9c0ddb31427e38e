"""A sequence of calls that comes round again: A → B → C → A, in order or shuffled.

Catches read, failed edit, test, read again; and re-reading after every compaction. Edit and test
also alternate, and are left alone because each edit is new.
"""

from ..schemas.rules import CycleDetection, Rules
from ..schemas.text import printable
from .findings import Hit, Window, confidence, listing, since_progress, trailing_period


def detect(window: Window, rules: Rules) -> Hit | None:
    """
    >>> explain(detect(calls("abcabc"), Rules()))[0]
    'Cycle detected: [a → b → c] repeated 2 times'
    >>> explain(detect(calls("abcbacca"), Rules()))[0]
    'Cycle detected: the last 8 calls go round the same few in no fixed order'
    """
    return _in_order(window, rules.cycle_detection) or _shuffled(window, rules.cycle_detection)


def explain(hit: Hit) -> tuple[str, str]:
    run, length = hit.calls, hit.cycle_length
    way_out = "Another round will end the same way. Change the plan, or say what is blocking you."
    if length is None:
        return (
            f"Cycle detected: the last {len(run)} calls go round the same few in no fixed order",
            f"Your last {len(run)} calls only repeat earlier ones: {listing(run)}. {way_out}",
        )
    path, rounds = " → ".join(printable(call.tool) for call in run[:length]), len(run) // length
    return (
        f"Cycle detected: [{path}] repeated {rounds} times",
        f"You have gone through the same {length} calls {rounds} times and learned nothing new: "
        f"{listing(run)}. {way_out}",
    )


def _in_order(window: Window, settings: CycleDetection) -> Hit | None:
    for length in range(2, min(settings.max_length, len(window) // settings.repeats) + 1):
        if window[-1].key == window[-1 - length].key:
            run = trailing_period(window, length)
            if len(run) >= length * settings.repeats and len({call.key for call in run}) > 1:
                return Hit(confidence(0.75, len(run) - 1), run, length)
    return None


def _shuffled(window: Window, settings: CycleDetection) -> Hit | None:
    """Also a cycle that is longer than the window: each of its calls is known to be a repeat."""
    run = since_progress(window)
    keys = {call.key for call in run}
    if None in keys or len(keys) < 2:
        return None
    if len(run) >= len(keys) * settings.repeats or all(call.repeated for call in run):
        return Hit(confidence(0.6, len(run)), run)
    return None

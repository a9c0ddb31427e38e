"""Calls that return nothing new, however they differ.

Catches the same error again, the same documents, and lines already read. Batch work also gets
identical replies, and is left alone because each successful call does something new.
"""

from ..schemas.rules import Rules
from .findings import Call, Hit, Window, barren, confidence, listing
from .similarity import alike


def detect(window: Window, rules: Rules) -> Hit | None:
    """
    >>> explain(detect(calls("sss", ["red", "green", "blue"], "no results"), Rules()))[0]
    'Output stagnation: 3 calls ended with the same result: "no results"'
    """
    call = window[-1]
    if call.result is None:
        return None
    if rules.progress.enabled:
        stale = [other for other in barren(window) if other.result is not None]
        sightings = len(stale) + 1  # the first was progress
    else:
        stale = [other for other in window if _same_reply(other, call, rules)]
        sightings = len(stale)
    if sightings < rules.output_stagnation.repeats:
        return None
    return Hit(confidence(0.55, len(stale)), stale)


def explain(hit: Hit) -> tuple[str, str]:
    stale, call = hit.calls, hit.calls[-1]
    if all(other.result == call.result for other in stale):
        what = f"ended{call.outcome}"
    elif all(other.failed for other in stale):
        what = f"failed, most recently{call.outcome}"
    else:
        what = "returned nothing that had not been seen before"
    return (
        f"Output stagnation: {len(stale)} calls {what}",
        f"{len(stale)} of your recent calls, {listing(stale[::-1])}, {what}. "
        "Act on what you already know, try another approach, or say what is blocking you.",
    )


def _same_reply(other: Call, call: Call, rules: Rules) -> bool:
    if other.tool != call.tool or other.result is None:
        return False
    return alike(other.reply, call.reply, rules.similarity_threshold)

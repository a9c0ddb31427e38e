"""Calls that return nothing new, however they differ.

Catches the same error again, the same documents, and lines already read. Batch work also gets
identical replies, and is left alone because each successful call does something new.
"""

from typing import Annotated

from ...schemas.rules import Calls, Rules, doc
from ..state.session import Session
from ..state.window import Call, recent_without_progress
from ..text.similarity import alike
from .base import LoopRule
from .findings import Hit, StrategyLabel, confidence, listing


class OutputStagnation(LoopRule, frozen=True):
    """Calls that return nothing new."""

    name = "output_stagnation"
    labels = {name: StrategyLabel("Nothing new returned", "for calls that returned nothing new")}

    repeats: Annotated[Calls, doc("Calls with the same result that make a hit")] = 2

    def detect(self, session: Session, settings: Rules) -> Hit | None:
        """
        >>> reason(OutputStagnation(), calls("sss", ["red", "green", "blue"], "no results"))
        'Output stagnation: 3 calls ended with the same result: "no results"'
        """
        window, call = session.window, session.window[-1]
        if call.result is None:
            return None
        if settings.progress.enabled:
            stale = [other for other in recent_without_progress(window) if other.result is not None]
            sightings = len(stale) + 1  # the first was progress
        else:
            stale = [other for other in window if _same_reply(other, call, settings)]
            sightings = len(stale)
        if sightings < self.repeats:
            return None
        return Hit(confidence(0.55, len(stale)), stale)

    def explain(self, hit: Hit) -> tuple[str, str]:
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


def _same_reply(other: Call, call: Call, settings: Rules) -> bool:
    if other.tool != call.tool or other.result is None:
        return False
    return alike(other.reply, call.reply, settings.similarity_threshold)

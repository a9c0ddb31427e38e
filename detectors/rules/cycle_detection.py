"""A sequence of calls that comes round again: A → B → C → A, in order or shuffled.

Catches read, failed edit, test, read again; and re-reading after every compaction. Edit and test
also alternate, and are left alone because each edit is new.
"""

from typing import Annotated

from ...schemas.rules import Calls, Rules, doc
from ...schemas.text import printable
from ..state.session import Session
from ..state.window import Window, since_progress, trailing_period
from .base import LoopRule
from .findings import Hit, StrategyLabel, confidence, listing

_WAY_OUT = "Another round will end the same way. Change the plan, or say what is blocking you."


class CycleDetection(LoopRule, frozen=True):
    """A sequence of calls that comes round again."""

    name = "cycle_detection"
    labels = {name: StrategyLabel("Going in circles")}

    repeats: Annotated[Calls, doc("Rounds that make a hit")] = 2
    max_length: Annotated[Calls, doc("The longest cycle, in calls")] = 10

    def detect(self, session: Session, settings: Rules) -> Hit | None:
        """
        >>> reason(CycleDetection(), calls("abcabc"))
        'Cycle detected: [a → b → c] repeated 2 times'
        >>> reason(CycleDetection(), calls("abcbacca"))
        'Cycle detected: the last 8 calls go round the same few in no fixed order'
        """
        return self._in_order(session.window) or self._shuffled(session.window)

    def explain(self, hit: Hit) -> tuple[str, str]:
        run, length = hit.calls, hit.cycle_length
        if length is None:
            shuffled = "go round the same few in no fixed order"
            return (
                f"Cycle detected: the last {len(run)} calls {shuffled}",
                f"Your last {len(run)} calls only repeat earlier ones: {listing(run)}. {_WAY_OUT}",
            )
        path, rounds = " → ".join(printable(call.tool) for call in run[:length]), len(run) // length
        return (
            f"Cycle detected: [{path}] repeated {rounds} times",
            f"You have gone through the same {length} calls {rounds} times and learned nothing "
            f"new: {listing(run)}. {_WAY_OUT}",
        )

    def _in_order(self, window: Window) -> Hit | None:
        for length in range(2, min(self.max_length, len(window) // self.repeats) + 1):
            if window[-1].key == window[-1 - length].key:
                run = trailing_period(window, length)
                if len(run) >= length * self.repeats and len({call.key for call in run}) > 1:
                    return Hit(confidence(0.75, len(run) - 1), run, length)
        return None

    def _shuffled(self, window: Window) -> Hit | None:
        """Also finds a cycle that is longer than the window, since each call is a repeat."""
        run = since_progress(window)
        keys = {call.key for call in run}
        if None in keys or len(keys) < 2:
            return None
        if len(run) >= len(keys) * self.repeats or all(call.repeated for call in run):
            return Hit(confidence(0.6, len(run)), run)
        return None

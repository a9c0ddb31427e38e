"""A return to a state that the agent has been in before.

Catches a loop whose calls all differ, where the runtime sends a `state` fingerprint. Reading
leaves the state unchanged too, and is left alone while it learns something. A fingerprint must
change when work is done: one that only names a phase looks like a cycle.
"""

from typing import Annotated

from ...schemas.rules import Calls, Rules, doc
from ..state.session import Session
from .base import LoopRule
from .findings import Hit, StrategyLabel, confidence, listing


class StateCycle(LoopRule, frozen=True):
    """A state that the agent has been in before."""

    name = "state_cycle"
    labels = {name: StrategyLabel("Same state again")}
    reads_state = True

    visits: Annotated[Calls, doc("Visits to one state that make a hit")] = 2

    def detect(self, session: Session, settings: Rules) -> Hit | None:
        """
        >>> reason(StateCycle(), calls("abcd", states=[1, 2, 3, 1]))
        'State cycle of length 3: the agent is back in an earlier state'
        """
        window, call = session.window, session.window[-1]
        if call.state is None:
            return None
        visits = [place for place, other in enumerate(window) if other.state == call.state]
        if len(visits) < self.visits:
            return None
        length = visits[-1] - visits[-2]
        stayed = all(other.state in (None, call.state) for other in window[visits[-2] :])
        if stayed and call.gain == "progress":
            return None
        return Hit(
            confidence(0.5 if stayed else 0.85, len(visits) + length), window[visits[0] :], length
        )

    def explain(self, hit: Hit) -> tuple[str, str]:
        length = hit.cycle_length or 1
        return (
            f"State cycle of length {length}: the agent is back in an earlier state",
            f"You are back in a state that you were in before: {listing(hit.calls[-length:])} led "
            "nowhere. Take another route, or say what is blocking you.",
        )

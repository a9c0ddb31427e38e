"""The same call, again and again.

Catches an agent that re-runs one command and gets the same answer. Polling, scrolling and
retrying look the same, and are left alone while the answer changes or the calls are paced.
"""

from typing import Annotated

from ...schemas.rules import Calls, Rules, doc
from ..state.session import Session
from ..state.window import trailing_period
from .base import LoopRule
from .findings import Hit, StrategyLabel, confidence


class ExactRepeat(LoopRule, frozen=True):
    """The same call, again and again."""

    name = "exact_repeat"
    labels = {name: StrategyLabel("Same call repeated", "for repeating one call")}

    repeats: Annotated[Calls, doc("Identical calls in a row that make a hit")] = 2

    def detect(self, session: Session, settings: Rules) -> Hit | None:
        """
        >>> reason(ExactRepeat(), calls("aaa"))
        'Exact repeat: a() called 3 times in a row'
        """
        run = trailing_period(session.window, 1)
        return Hit(confidence(0.8, len(run)), run) if len(run) >= self.repeats else None

    def explain(self, hit: Hit) -> tuple[str, str]:
        call = hit.calls[-1]
        repeated = f"{len(hit.calls)} times in a row{call.outcome}"
        return (
            f"Exact repeat: {call.label} called {repeated}",
            f"You have called {call.label} {repeated}. Calling it again will not change that. "
            "Use what you already have, try another approach, or say what is blocking you.",
        )

"""Nearly the same call, again and again.

Catches guessing at quoting or whitespace, and rewording one query. Paging and batch work make
similar calls too, and are left alone because each one returns or does something new.
"""

from typing import Annotated

from ...schemas.rules import Calls, Rules, doc
from ..state.session import Session
from ..state.window import from_last_progress
from ..text.similarity import alike
from .base import LoopRule
from .findings import Hit, StrategyLabel, confidence


class FuzzyRepeat(LoopRule, frozen=True):
    """Nearly the same call, again and again."""

    name = "fuzzy_repeat"
    labels = {name: StrategyLabel("Similar calls repeated", "for repeating nearly the same call")}

    repeats: Annotated[Calls, doc("Similar calls that make a hit")] = 2

    def detect(self, session: Session, settings: Rules) -> Hit | None:
        """
        >>> queries = ["find the red bus stop", "find the red bus stop?", "Find the red bus stop"]
        >>> reason(FuzzyRepeat(), calls("sss", queries))
        'Fuzzy repeat: 3 near-identical calls like s(Find the red bus stop)'
        """
        window, call = session.window, session.window[-1]
        if call.key is None:
            return None
        similar = [
            other
            for other in from_last_progress(window)
            if other.tool == call.tool
            and other.key is not None
            and alike(other.args, call.args, settings.similarity_threshold)
        ]
        if len(similar) < self.repeats or len({other.key for other in similar}) < 2:
            return None
        return Hit(confidence(0.65, len(similar)), similar)

    def explain(self, hit: Hit) -> tuple[str, str]:
        call = hit.calls[-1]
        repeated = f"{len(hit.calls)} near-identical calls like {call.label}"
        return (
            f"Fuzzy repeat: {repeated}",
            f"You have made {repeated}{call.outcome}. Small changes to the arguments are not "
            "helping. Check the assumption behind them, or try another approach.",
        )

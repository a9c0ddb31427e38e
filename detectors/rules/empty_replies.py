"""A model that returns nothing, and is asked again and again.

A reply that only calls a tool has no text either, and is left alone because the call follows it.
"""

from ..progress.turns import EMPTY
from .base import TurnRule
from .findings import StrategyLabel


class EmptyReplies(TurnRule, frozen=True):
    """A model that returns nothing, and is asked again and again."""

    name = "empty_replies"
    labels = {name: StrategyLabel("Empty replies", "for replying with nothing")}
    fires_on = EMPTY

    def describe(self, quote: str) -> tuple[str, str]:
        return (
            "Empty replies: the model keeps returning no text and no tool call",
            "Your last replies were empty. Call a tool, answer, or say what is blocking you.",
        )

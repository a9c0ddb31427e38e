"""A reply that degenerates into one word, line or paragraph, over and over.

A table or a list repeats itself too, and is left alone because its rows differ.
"""

from ..progress.turns import DEGENERATE
from .base import TurnRule
from .findings import StrategyLabel


class DegenerateReply(TurnRule, frozen=True):
    """A reply that degenerates into one word, line or paragraph, over and over."""

    name = "degenerate_reply"
    labels = {name: StrategyLabel("Degenerate reply", "for replies that only repeat themselves")}
    fires_on = DEGENERATE
    least_hits = 3  # each such reply may run to the limit of output tokens

    def describe(self, quote: str) -> tuple[str, str]:
        return (
            f'Degenerate reply: the text repeats itself over and over: "{quote}"',
            "Your reply repeated the same text over and over. Start afresh, and be brief.",
        )

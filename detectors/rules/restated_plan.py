"""A model that says the same thing in turn after turn, and does nothing.

A long piece written in parts also calls no tool, and is left alone because each part is new. In a
chat, each `user_turn` starts the evidence afresh.
"""

from ..progress.turns import RESTATED
from .base import TurnRule
from .findings import StrategyLabel


class RestatedPlan(TurnRule, frozen=True):
    """A model that says the same thing in turn after turn, and does nothing."""

    name = "restated_plan"
    labels = {name: StrategyLabel("Talks without acting", "for restating itself")}
    fires_on = RESTATED

    def describe(self, quote: str) -> tuple[str, str]:
        return (
            f'Restated plan: turns with no tool call keep saying much the same: "{quote}"',
            "You keep saying the same thing and doing nothing. "
            "Call the tool now, finish, or say what is blocking you.",
        )

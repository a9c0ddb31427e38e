"""Agents that answer each other with nothing new, such as thanks and farewells.

A debate also goes back and forth, and is left alone while its turns bring new words or figures.
"""

from ..progress.turns import IDLE_EXCHANGE
from .base import TurnRule
from .findings import StrategyLabel


class CourtesyExchange(TurnRule, frozen=True):
    """Agents that answer each other with nothing new, such as thanks and farewells."""

    name = "courtesy_exchange"
    labels = {name: StrategyLabel("Endless courtesies", "for an exchange with nothing new")}
    fires_on = IDLE_EXCHANGE

    def describe(self, quote: str) -> tuple[str, str]:
        return (
            f'Courtesy exchange: the agents keep answering each other with nothing new: "{quote}"',
            "This exchange has nothing new in it. If the task is done, do not reply again.",
        )

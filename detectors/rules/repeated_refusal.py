"""A request that the provider rejects in the same way each time.

Catches a prompt that is too long, or a malformed history, being sent again and again. Retrying
during an outage looks the same, and is left alone while the retries are few or paced.
"""

from ..progress.turns import SAME_ERROR
from .base import TurnRule
from .findings import StrategyLabel


class RepeatedRefusal(TurnRule, frozen=True):
    """A request that the provider rejects in the same way each time."""

    name = "repeated_refusal"
    labels = {name: StrategyLabel("Request keeps failing", "for repeating a request that fails")}
    fires_on = SAME_ERROR

    def describe(self, quote: str) -> tuple[str, str]:
        return (
            f'Repeated refusal: the provider keeps answering "{quote}"',
            f'The request keeps failing with "{quote}". Change it before sending it again.',
        )

"""A cap on the calls since a person last spoke, whatever they do.

Catches the runaway that no loop rule recognises. A very long healthy run looks the same, so the
default is high.
"""

from collections.abc import Sequence
from typing import Annotated

from ...schemas.bounds import Limit
from ...schemas.rules import Share, doc
from ..state.session import Session
from .base import LimitRule
from .findings import Finding, Proposal, StrategyLabel


class CircuitBreaker(LimitRule, frozen=True):
    """A cap on calls, whatever they do."""

    name = "circuit_breaker"
    labels = {name: StrategyLabel("Too many calls", "for making too many calls")}
    lifted_by_user_turn = True

    max_calls: Annotated[Limit, doc("Calls since the last user turn that bring a stop")] = 2000
    warn_at: Annotated[Share, doc("The share of `max_calls` that brings a warning")] = 0.9

    def check(self, session: Session, tick: float | None) -> Sequence[Proposal]:
        """
        >>> CircuitBreaker().check(Session(turn_calls=2000), None)[0].finding.reason
        'Circuit breaker: 2000 calls of at most 2000'
        """
        calls = session.turn_calls
        if calls < self.max_calls * self.warn_at:
            return ()
        finding = Finding(
            self.name,
            1.0,
            f"Circuit breaker: {calls} calls of at most {self.max_calls}",
            f"You have made {calls} of the {self.max_calls} tool calls allowed. "
            "Finish now, and say what is done and what is left.",
        )
        return [Proposal("stop" if calls >= self.max_calls else "warn", finding, self.shadow)]

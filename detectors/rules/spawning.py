"""A cap on a session's descendants.

Catches an agent whose sub-agents start sub-agents without end. A wide fan-out that is meant looks
the same, so the defaults are high. The counts come as `family` events, from the fleet app or from
a Python adapter.
"""

from collections.abc import Sequence
from typing import Annotated

from ...schemas.bounds import Limit
from ...schemas.rules import doc
from ..state.session import Session
from .base import LimitRule
from .findings import Finding, Proposal, StrategyLabel


class Spawning(LimitRule, frozen=True):
    """A session whose descendants multiply. Needs the fleet app or a Python adapter."""

    name = "spawning"
    labels = {"runaway_spawning": StrategyLabel("Runaway spawning", "for starting too many agents")}

    max_descendants: Annotated[Limit, doc("Descendants that a session may have")] = 500
    max_depth: Annotated[Limit, doc("Generations that a session may have below it")] = 8

    def check(self, session: Session, tick: float | None) -> Sequence[Proposal]:
        """
        >>> session = Session()
        >>> session.meter.descendants = 501
        >>> Spawning().check(session, None)[0].finding.reason
        'Runaway spawning: 501 descendants, of at most 500'
        """
        meter = session.meter
        if meter.descendants > self.max_descendants:
            excess = f"{meter.descendants} descendants, of at most {self.max_descendants}"
        elif meter.depth > self.max_depth:
            excess = f"{meter.depth} generations of descendants, of at most {self.max_depth}"
        else:
            return ()
        advice = f"You have {excess}. Start no more agents."
        finding = Finding("runaway_spawning", 1.0, f"Runaway spawning: {excess}", advice)
        return [Proposal("stop", finding, self.shadow)]

"""Two calls, or two agents, in alternation: A → B → A → B.

Catches two edits that undo each other, and agents that only hand the turn back or acknowledge
each other. Productive handoffs look the same, and are left alone because work lies between them.
"""

from itertools import takewhile
from typing import Annotated

from msgspec import Meta

from ...schemas.rules import Rules, doc
from ..state.session import Session
from ..state.window import (
    trailing_period,
)
from .base import LoopRule
from .findings import Hit, StrategyLabel, confidence


class PingPong(LoopRule, frozen=True):
    """Two calls in alternation."""

    name = "ping_pong"
    labels = {name: StrategyLabel("Back and forth")}

    calls: Annotated[int, Meta(ge=3, le=1000), doc("Alternating calls that make a hit")] = 4

    def detect(self, session: Session, settings: Rules) -> Hit | None:
        """
        >>> reason(PingPong(), calls("abab"))
        'Ping-pong: a() and b() alternated for 4 calls'
        """
        window = session.window
        run = trailing_period(window, 2)
        handoffs = sum(1 for _ in takewhile(lambda call: call.handoff, reversed(window)))
        if handoffs >= len(run):
            run = window[-handoffs - 1 :]
        if len(run) < self.calls or run[-1].key == run[-2].key:
            return None
        return Hit(confidence(0.8, len(run) - 1), run, 2)

    def explain(self, hit: Hit) -> tuple[str, str]:
        pair, count = f"{hit.calls[-2].label} and {hit.calls[-1].label}", len(hit.calls)
        return (
            f"Ping-pong: {pair} alternated for {count} calls",
            f"You have alternated between {pair} for {count} calls with no work in between. "
            "Do the task itself, finish, or say what is blocking you.",
        )

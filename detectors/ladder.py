"""How hits become a level, and how a level changes.

    continue <--> warn --> stop --> escalate

Only a warning passes by itself. A stop stands until it is lifted, and a session that goes on
calling regardless is escalated, once.
"""

from msgspec import Struct

from ..schemas.decisions import Action
from ..schemas.rules import Ladder, Rules
from .findings import Window

RANK: dict[Action, int] = {"continue": 0, "warn": 1, "stop": 2, "escalate": 3}


class Standing(Struct, array_like=True, gc=False):
    """Where a session stands with the enforced rules, or with those in shadow mode."""

    level: Action = "continue"
    strategy: str = ""  # the rule that set the level
    hits: int = 0
    ignored: int = 0  # calls made since a stop

    @property
    def halted(self) -> bool:
        return self.level in ("stop", "escalate")


def rung(hits: int, ladder: Ladder) -> Action:
    """
    >>> [rung(hits, Ladder(warn=2, stop=4, escalate=6)) for hits in (1, 2, 4)]
    ['continue', 'warn', 'stop']
    """
    if hits < ladder.warn:
        return "continue"
    return "warn" if hits < ladder.stop else "stop"


def hits_after(hits: int, window: Window, found: bool, rules: Rules) -> int:
    """The count after the last call of the window, on which a detector has or has not fired."""
    call, ladder = window[-1], rules.ladder
    if len(window) == 1 or not (found or rules.progress.enabled):
        return 0
    if found and call.weight == "check":  # these can bring a warning, but never a stop
        return max(hits, min(hits + 1, ladder.stop - 2))
    if found:
        warned = hits >= ladder.warn or hits + 2 < ladder.stop  # no leap over the warning
        return hits + (2 if call.weight == "double" and warned else 1)
    if call.gain == "progress":
        answered = call.key == window[-2].key is not None  # what was being polled has moved
        return 0 if answered else max(hits - ladder.forgive, 0)
    return hits

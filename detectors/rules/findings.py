"""What rules report."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from ...schemas.decisions import Action
from ..state.window import Call, Window


class StrategyLabel(NamedTuple):
    """A strategy in words for people."""

    title: str  # as the dashboard shows it
    cause: str = "for going round in a loop"  # ends "Still running after a stop ..."


class Finding(Struct, frozen=True):
    """Why a rule wants a session's level to change, in words and with the calls behind it."""

    strategy: str
    confidence: float
    reason: str
    advice: str
    calls: Window = ()
    cycle_length: int | None = None


class Hit(Struct, frozen=True, gc=False):
    """What a loop rule has found. It is put into words only if it changes the level."""

    confidence: float
    calls: Window
    cycle_length: int | None = None


class Proposal(NamedTuple):
    """The level that one rule calls for."""

    action: Action
    finding: Finding
    shadow: bool


CONTRACT_MET = Finding(
    "contract_met", 1.0, "The contract is met", "The goal has been reached. Finish now."
)


def confidence(base: float, repeats: int) -> float:
    """Rises from a rule's own `base` toward 1 as the evidence mounts."""
    return 1 - (1 - base) * 0.85 ** max(repeats - 2, 0)


def listing(calls: Iterable[Call], most: int = 3) -> str:
    """The distinct calls among these, in a phrase."""
    labels = list(dict.fromkeys(call.label for call in calls))
    more = f" and {len(labels) - most} more" if len(labels) > most else ""
    return ", ".join(labels[:most]) + more

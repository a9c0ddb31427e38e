"""A session that has stopped sending events without ending.

Catches a tool that hangs. An agent that waits for a person looks the same, so the rule is off
until a time is set, and it escalates rather than stops.
"""

from collections.abc import Sequence
from typing import Annotated

from ...schemas.bounds import Quantity
from ...schemas.decisions import Action
from ...schemas.rules import doc
from ..state.session import Session
from .base import LimitRule
from .findings import Finding, Proposal, StrategyLabel


class Silence(LimitRule, frozen=True):
    """A session that has stopped sending events without ending."""

    name = "silence"
    labels = {name: StrategyLabel("Gone silent", "for falling silent")}
    lifted_by_user_turn = True
    cleared_by_any_event = True

    warn_seconds: Annotated[
        Quantity | None, doc("Silence that brings a warning", at_most="escalate_seconds")
    ] = None
    escalate_seconds: Annotated[
        Quantity | None, doc("Silence that brings an escalation; twice `warn_seconds` if unset")
    ] = None

    @property
    def is_active(self) -> bool:
        return self.enabled and bool(self.warn_seconds or self.escalate_seconds)

    def check(self, session: Session, tick: float | None) -> Sequence[Proposal]:
        """
        >>> Silence(warn_seconds=60).check(Session(last_at=0), tick=70)[0].finding.reason
        'Silence: no event for 60 s'
        """
        if tick is None or session.last_at is None:
            return ()
        return [
            Proposal(action, self._finding(seconds), self.shadow)
            for seconds, action in self._steps()
            if tick - session.last_at >= seconds
        ]

    def deadlines(self, session: Session) -> Sequence[tuple[float, Action]]:
        if session.last_at is None:
            return ()
        return [(session.last_at + seconds, action) for seconds, action in self._steps()]

    def _steps(self) -> list[tuple[float, Action]]:
        """After how many seconds of silence each action is due."""
        warn = self.warn_seconds
        escalate = self.escalate_seconds or (warn and 2 * warn)
        steps: list[tuple[float | None, Action]] = [(warn, "warn"), (escalate, "escalate")]
        return [(seconds, action) for seconds, action in steps if seconds]

    def _finding(self, seconds: float) -> Finding:
        return Finding(
            self.name,
            1.0,
            f"Silence: no event for {seconds:g} s",
            f"Nothing has been heard from you for {seconds:g} s. If a tool is hanging, cancel it.",
        )

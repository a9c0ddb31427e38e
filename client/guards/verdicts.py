"""What a `LoopGuard` answers."""

from dataclasses import dataclass
from enum import Enum


class Action(Enum):
    """What to do about the call that was checked."""

    CONTINUE = 1
    WARN = 2
    STOP = 3
    ESCALATE = 4


@dataclass
class ActionConfig:
    """How many consecutive hits lead to each action."""

    warn_threshold: int = 2
    stop_threshold: int = 4
    escalate_threshold: int = 6
    reflection_message: str = "You seem to be going round in a loop. Try another approach."

    def resolve_action(self, consecutive_hits: int) -> Action:
        """The most severe action whose threshold has been reached."""
        ladder = (
            (Action.ESCALATE, self.escalate_threshold),
            (Action.STOP, self.stop_threshold),
            (Action.WARN, self.warn_threshold),
        )
        return next((action for action, at in ladder if consecutive_hits >= at), Action.CONTINUE)


@dataclass(frozen=True, slots=True)
class Decision:
    """The answer for one call. The control topic's decisions are `loopwarden.schemas.Decision`."""

    action: Action
    reason: str = ""
    strategy: str = ""
    confidence: float = 0.0
    step_number: int = 0
    advice: str = ""  # fit to show the model

    @property
    def is_loop(self) -> bool:
        return self.action in (Action.STOP, Action.ESCALATE)

    @property
    def should_warn(self) -> bool:
        return self.action is Action.WARN

"""What would change if the same runs were judged by another policy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..schemas.decisions import Decision
from ..schemas.events import Event
from ..schemas.policy import Policy
from .replay import Replay
from .scoring import ReplayedRun, Spend


@dataclass(frozen=True)
class Change:
    """A run whose decisions differ in seq, action, strategy or shadow."""

    before: ReplayedRun
    after: ReplayedRun

    @property
    def kind(self) -> str:
        if (self.before.stopped is None) != (self.after.stopped is None):
            return "newly stopped" if self.after.stopped else "no longer stopped"
        if steps := self.saved.steps:
            return "stopped earlier" if steps > 0 else "stopped later"
        return "otherwise changed"

    @property
    def saved(self) -> Spend:
        """What the other policy saves beyond the first; negative where it lets more run."""
        return self.after.after_stop - self.before.after_stop


class PolicyComparison:
    """Judges one pass over a log by both policies."""

    def __init__(self, policy: Policy, other: Policy, key_of: Callable[[str], str] = str) -> None:
        self.before, self.after = Replay(policy, key_of), Replay(other, key_of)

    def judge(
        self, event: Event, at: float | None = None, partition: int = 0
    ) -> Sequence[Decision]:
        return [*self.before.judge(event, at, partition), *self.after.judge(event, at, partition)]

    def change(self, key: str) -> Change | None:
        before, after = self.before.run(key), self.after.run(key)
        if before and after and before.decisions != after.decisions:
            return Change(before, after)
        return None

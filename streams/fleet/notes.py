"""The workers' latest notes: the budgets of their policy, and the spend that they cannot see."""

from ...schemas.budgets import SharedBudget
from ..stats.gaps import ShownGap, shown
from ..stats.reports import NOTES_LAST_SECONDS, Notes


class WorkerNotes:
    def __init__(self) -> None:
        self._notes: dict[int, Notes] = {}  # by partition, like the next
        self._heard_at: dict[int, float] = {}

    def fold(self, partition: int, notes: Notes) -> None:
        self._notes[partition] = notes
        self._heard_at.pop(partition, None)

    def step(self, now: float) -> None:
        """Forget notes that have not been repeated."""
        for partition in [*self._notes]:
            if now - self._heard_at.setdefault(partition, now) > NOTES_LAST_SECONDS:
                del self._notes[partition], self._heard_at[partition]

    def budgets(self) -> dict[str, SharedBudget]:
        """By id. While workers have different policies, the lowest cap holds."""
        found = (each for p in sorted(self._notes) for each in self._notes[p].budgets.items())
        return dict(sorted(found, key=lambda each: -each[1].max_cost_usd))

    def gaps(self) -> list[ShownGap]:
        return shown(gap for notes in self._notes.values() for gap in notes.gaps)

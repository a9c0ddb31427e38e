"""The last hour of per-minute totals, summed over the events partitions."""

from collections import defaultdict
from collections.abc import Iterable

from ..stats.reports import SLOT_SECONDS, Cell, Minute, NameLimits, Pair, Slot

KEEP_SECONDS = 3600


class Totals:
    def __init__(self) -> None:
        self.minutes: dict[int, dict[int, Minute]] = {}  # by start, then by partition
        self._sums: dict[int, dict[Pair, Cell]] = {}

    def fold(self, partition: int, minute: Minute) -> bool:
        """Keep a partition's minute, unless a later version of it is already here."""
        parts = self.minutes.setdefault(minute.start, {})
        if partition in parts and parts[partition].offset >= minute.offset:
            return False
        parts[partition] = minute
        self._sums.pop(minute.start, None)
        return True

    def expire(self, now: float) -> None:
        for start in [start for start in self.minutes if start + 60 < now - KEEP_SECONDS]:
            del self.minutes[start]
            self._sums.pop(start, None)

    def cells(self, start: int) -> dict[Pair, Cell]:
        """One minute of the whole fleet."""
        if start not in self._sums:
            parts = sorted(self.minutes[start].items())
            self._sums[start] = _summed(minute.cells for _, minute in parts)
        return self._sums[start]

    def since(self, time: float) -> dict[Pair, Cell]:
        """The sum of the minutes that end after `time`."""
        return _summed(self.cells(start) for start in sorted(self.minutes) if start + 60 > time)

    def callers(self, tool: str) -> int:
        """How many sessions call a tool: the most in either of the last two minutes."""
        latest = (self.cells(start).items() for start in sorted(self.minutes)[-2:])
        counts = (sum(c.sessions for pair, c in cells if pair[1] == tool) for cells in latest)
        return max(counts, default=0)

    def series(self, first: int, step: int, count: int) -> list[Slot]:
        """`count` spans of `step` seconds each, from `first` on."""
        spans = [Slot() for _ in range(count)]
        for start, parts in self.minutes.items():
            for minute in parts.values() if start + 60 > first else ():
                for index, slot in enumerate(minute.slots):
                    if 0 <= (place := (start + index * SLOT_SECONDS - first) // step) < count:
                        _add(spans[place], slot)
        return spans


def _summed(tables: Iterable[dict[Pair, Cell]]) -> dict[Pair, Cell]:
    names = NameLimits()
    total: defaultdict[Pair, Cell] = defaultdict(Cell)
    for cells in tables:
        for pair, cell in cells.items():
            total[pair if pair in total else names.fit(*pair)].add(cell)
    return dict(total)


def _add(total: Slot, slot: Slot) -> None:
    total.calls += slot.calls
    total.turns += slot.turns
    total.errors += slot.errors
    total.cost_usd += slot.cost_usd
    total.warnings += slot.warnings
    total.kills += slot.kills

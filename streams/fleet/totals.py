"""The fleet's totals: by the minute for the last hour, and by the hour for 30 days.

A worker's report replaces its partition's minute, so a minute joins its hour only when it can no
longer change: once the hour is over, and the partition has reported a later minute. The hour notes
the last offset that it has from each partition, so that no minute counts twice after a crash.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from cachetools import LRUCache
from msgspec import Struct, field

from ..stats.reports import SLOT_SECONDS, Cell, Minute, NameLimits, Pair, Slot
from .breakdown import Breakdown

HOUR = 3600
KEEP_SECONDS = HOUR  # minutes
HISTORY_SECONDS = 30 * 24 * HOUR  # hours, and stops
MAX_HOUR_BYTES = 32 * 1024


class Hour(Struct, array_like=True, gc=False):
    """A stored format: add fields at the end only, with defaults."""

    start: int
    breakdown: Breakdown = field(default_factory=Breakdown)
    offsets: dict[int, int] = {}  # by partition, of the last minute that it includes


def range_start(since: float, now: float) -> int:
    """Totals cover the whole of the oldest minute or, beyond the last hour, of the oldest hour."""
    unit = 60 if now - since < KEEP_SECONDS + 1 else HOUR
    return int(since) // unit * unit


class Totals:
    def __init__(self) -> None:
        self.minutes: dict[int, dict[int, Minute]] = {}  # by start, then by partition
        self.hours: dict[int, Hour] = {}
        self._expired_before = 0.0  # an older minute is kept only until it has joined its hour
        self._cells: dict[int, dict[Pair, Cell]] = {}
        self._minute_sums: dict[int, dict[tuple[int, ...], Breakdown]] = {}  # by its partitions
        self._hour_sums = LRUCache[int, Breakdown](8)  # from each start on

    def fold(self, partition: int, minute: Minute) -> bool:
        """Keep a partition's minute, unless a later version of it is already here."""
        parts = self.minutes.setdefault(minute.start, {})
        if partition in parts and parts[partition].offset >= minute.offset:
            return False
        parts[partition] = minute
        self._forget_sums(minute.start)
        return True

    def close_hours(self, now: float) -> list[Hour]:
        """Add minutes to the hours that are over, and return the hours that have changed."""
        latest = {partition: start for start, partition, _ in self._all_minutes()}
        due: defaultdict[int, list[tuple[int, Minute]]] = defaultdict(list)
        for start, partition, minute in self._all_minutes():
            is_over = _hour_of(start) + HOUR + 60 <= now
            if (
                is_over
                and start < latest[partition]
                and not self._is_in_its_hour(partition, minute)
            ):
                due[_hour_of(start)].append((partition, minute))
        for start, minutes in due.items():
            hour = self.hours.setdefault(start, Hour(start))
            hour.breakdown.add(Breakdown.of_minutes(minute for _, minute in minutes))
            hour.breakdown = hour.breakdown.within(MAX_HOUR_BYTES)
            hour.offsets |= {partition: minute.offset for partition, minute in minutes}
            self._hour_sums.clear()
        return [self.hours[start] for start in due]

    def expire(self, now: float) -> tuple[list[tuple[int, Minute]], list[Hour]]:
        """Forget what is too old, and return it: the minutes with their partitions, and hours."""
        self._expired_before, oldest = now - KEEP_SECONDS - 60, now - HISTORY_SECONDS - HOUR
        minutes = [
            (partition, minute)
            for start, partition, minute in self._all_minutes()
            if start < oldest
            or (start < self._expired_before and self._is_in_its_hour(partition, minute))
        ]
        for partition, minute in minutes:
            del self.minutes[minute.start][partition]
            self._forget_sums(minute.start)
        self.minutes = {start: parts for start, parts in self.minutes.items() if parts}
        hours = [self.hours.pop(start) for start in [*self.hours] if start < oldest]
        if hours:
            self._hour_sums.clear()
        return minutes, hours

    def recent_starts(self) -> list[int]:
        """Of the minutes of the last hour, in order."""
        return sorted(start for start in self.minutes if start >= self._expired_before)

    def first_start(self) -> int | None:
        """Of the oldest hour or minute that is kept."""
        return min((*self.hours, *self.minutes), default=None)

    def cells(self, start: int) -> dict[Pair, Cell]:
        """One minute of the whole fleet."""
        if start not in self._cells:
            parts = sorted(self.minutes[start].items())
            self._cells[start] = _summed(minute.cells for _, minute in parts)
        return self._cells[start]

    def callers(self, tool: str) -> int:
        """How many sessions call a tool: the most in either of the last two minutes."""
        latest = (self.cells(start).items() for start in self.recent_starts()[-2:])
        counts = (sum(c.sessions for pair, c in cells if pair[1] == tool) for cells in latest)
        return max(counts, default=0)

    def parts_since(self, first: int) -> list[Breakdown]:
        """What adds up to the totals from a `range_start` on. The caller must not change them."""
        parts = [part for _, part in self._minutes_since(first)]
        if first % HOUR:  # the hour that it falls in has been taken by the minute
            first = _hour_of(first) + HOUR
        if first not in self._hour_sums:
            hours = (hour.breakdown for start, hour in self.hours.items() if start >= first)
            self._hour_sums[first] = Breakdown.of_parts(hours)
        return [self._hour_sums[first], *parts]

    def series(self, first: int, step: int, now: float) -> list[Slot]:
        """Spans of `step` seconds, from a `range_start` to now. They add up to its totals."""
        spans = [Slot() for _ in range(int(now - first) // step + 1)]
        for at, slot in self._slots(first) if step < HOUR else self._hours_and_minutes(first):
            _add(spans[min((at - first) // step, len(spans) - 1)], slot)
        return spans

    def _slots(self, first: int) -> Iterator[tuple[int, Slot]]:
        for start, _, minute in self._all_minutes():
            for index, slot in enumerate(minute.slots) if start >= first else ():
                yield start + index * SLOT_SECONDS, slot

    def _hours_and_minutes(self, first: int) -> Iterator[tuple[int, Slot]]:
        hours = [(start, hour.breakdown) for start, hour in self.hours.items() if start >= first]
        for start, part in (*hours, *self._minutes_since(first)):
            yield start, _as_slot(part.total)

    def _minutes_since(self, first: int) -> Iterator[tuple[int, Breakdown]]:
        """Leaves out those that an hour from `first` on includes."""
        for start, parts in self.minutes.items():
            if start >= first:
                wanted = tuple(
                    partition
                    for partition, minute in sorted(parts.items())
                    if _hour_of(start) < first or not self._is_in_its_hour(partition, minute)
                )
                sums = self._minute_sums.setdefault(start, {})
                if wanted not in sums:
                    sums[wanted] = Breakdown.of_minutes(parts[each] for each in wanted)
                yield start, sums[wanted]

    def _all_minutes(self) -> Iterator[tuple[int, int, Minute]]:
        """Each with its start and its partition, the oldest first."""
        for start in sorted(self.minutes):
            yield from ((start, *part) for part in self.minutes[start].items())

    def _is_in_its_hour(self, partition: int, minute: Minute) -> bool:
        hour = self.hours.get(_hour_of(minute.start))
        return hour is not None and hour.offsets.get(partition, -1) >= minute.offset

    def _forget_sums(self, start: int) -> None:
        self._cells.pop(start, None)
        self._minute_sums.pop(start, None)


def _hour_of(start: int) -> int:
    return start - start % HOUR


def _summed(tables: Iterable[dict[Pair, Cell]]) -> dict[Pair, Cell]:
    names = NameLimits()
    total: defaultdict[Pair, Cell] = defaultdict(Cell)
    for cells in tables:
        for pair, cell in cells.items():
            total[pair if pair in total else names.fit(*pair)].add(cell)
    return dict(total)


def _as_slot(cell: Cell) -> Slot:
    warnings = sum(count for name, count in cell.decisions.items() if name.startswith("warn "))
    return Slot(cell.calls, cell.errors, cell.cost_usd, warnings, cell.kills, cell.turns)


def _add(total: Slot, slot: Slot) -> None:
    total.calls += slot.calls
    total.turns += slot.turns
    total.errors += slot.errors
    total.cost_usd += slot.cost_usd
    total.warnings += slot.warnings
    total.kills += slot.kills

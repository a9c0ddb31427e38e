"""Recognises a resend that reaches back beyond the events that `duplicates.py` remembers.

With `seq` and `ts`, an old event is known by the ranges that it lies in, and is dropped. Any other
has to be counted, but it must not meet its own first copy in the session's memory, where the two
would look like a loop.
"""

from typing import Literal

from msgspec import Struct

from ...schemas.events import Event
from .duplicates import REMEMBERED

_FAR_BACK = REMEMBERED // 2  # a `seq` that is less far behind is only out of order
_NEXT = 8  # and one that is up to this far ahead goes on from the last
_MAX_SERIES = _MAX_GAPS = 16

Arrival = Literal[
    "new",
    "duplicate",
    "rewound",  # the sender has gone back: this is a resend or a restart
    "unproven",  # nothing shows that it is newer than the events that have been forgotten
]


class Series(Struct, array_like=True, gc=False):
    """The events that a sender numbered in one go, with `seq` and `ts`."""

    start: int  # how many events came before it
    first_mark: bytes
    low_seq: int
    high_seq: int
    low_ts: float
    high_ts: float
    gaps: list[tuple[int, int]] = []  # between these pairs of numbers, no event has come

    def add(self, seq: int, ts: float) -> None:
        if seq > self.high_seq + 1:
            self.gaps = [*self.gaps[1 - _MAX_GAPS :], (self.high_seq, seq)]
        elif seq < self.high_seq:
            parts = (part for a, b in self.gaps for part in ((a, min(b, seq)), (max(a, seq), b)))
            self.gaps = [(a, b) for a, b in parts if b - a > 1][-_MAX_GAPS:]
        if seq > self.high_seq:
            self.high_seq = seq
        if ts > self.high_ts:
            self.high_ts = ts
        elif ts < self.low_ts:
            self.low_ts = ts

    def covers(self, seq: int, ts: float, mark: bytes) -> bool:
        in_range = self.low_seq <= seq <= self.high_seq and self.low_ts <= ts <= self.high_ts
        missed = any(a < seq < b for a, b in self.gaps)
        return in_range and not missed and (seq > self.low_seq or mark == self.first_mark)


class Resends(Struct, array_like=True, gc=False):
    count: int = 0
    first_mark: bytes = b""  # of the run under way, if there is one
    last_seq: int = -1
    latest_ts: float = 0.0
    doubted_at: int = 0  # `count` at the last event that was rewound or unproven
    series: list[Series] = []
    dropped_seq: int | None = None  # if the last event was a duplicate

    def add(self, event: Event, mark: bytes) -> Arrival:
        """Take in an event whose mark is not among those remembered."""
        seq, ts = event.seq, event.ts
        if seq is not None and ts is not None and not self._extend_series(seq, ts, mark):
            return "duplicate"
        arrival = "new"
        if ts is not None and ts > self.latest_ts:
            self.latest_ts = ts
        elif self.count >= REMEMBERED and (arrival := self._doubt(seq, mark)) != "new":
            self.doubted_at = self.count
        self.count += 1
        self.first_mark = self.first_mark or mark
        if seq is not None:
            self.last_seq = seq
        return arrival

    def _doubt(self, seq: int | None, mark: bytes) -> Arrival:
        if mark == self.first_mark:
            return "rewound"
        if self.count - self.doubted_at < REMEMBERED:
            return "new"  # all that the session's memory holds came from remembered events
        if seq is None:
            return "unproven"
        return "rewound" if self.last_seq - seq >= _FAR_BACK else "new"

    def _extend_series(self, seq: int, ts: float, mark: bytes) -> bool:
        """False if a series already has the event."""
        last = self.series[-1] if self.series else None
        follows = last and 0 < seq - last.high_seq <= _NEXT and ts >= last.low_ts
        if last and follows and self.first_mark and self.dropped_seq != seq - 1:  # most events
            last.add(seq, ts)
        elif self._is_forgotten(seq, ts, mark):
            self.dropped_seq = seq
            return False
        elif last and seq > max(last.low_seq, last.high_seq - _FAR_BACK):
            last.add(seq, ts)
        else:
            started = Series(self.count, mark, seq, seq, ts, ts)
            self.series = [*self.series[1 - _MAX_SERIES :], started]
        self.dropped_seq = None
        return True

    def _is_forgotten(self, seq: int, ts: float, mark: bytes) -> bool:
        """Whether it has come before, too long ago for its mark to be remembered."""
        return any(
            self.count - series.start >= REMEMBERED
            and (series is not self.series[-1] or series.high_seq - seq >= _FAR_BACK)
            and series.covers(seq, ts, mark)
            for series in self.series
        )

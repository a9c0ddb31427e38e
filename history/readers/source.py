"""The contract between a file and the reader of its format."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ...schemas.errors import LoopwardenError
from ...schemas.events import Event
from .content import Record
from .report import FormatCounts, Report
from .signs import may_hold_a_call
from .values import CONTINUED, Damaged, Parsed

_KINDS_NAMED = 5


class Unreadable(LoopwardenError):
    """A file cannot be read any further. The message gives the cause; the caller adds the name."""


class Source:
    """One input, as a reader sees it: JSON objects, in order.

    A record is a line of JSON Lines or an item of a top-level list. A top-level object may come
    whole or in pieces of its own shape: `{"a": 1, "steps": [x, y]}` as `{"a": 1, "steps": []}`,
    `{"steps": [x]}` and `{"steps": [y]}`.
    """

    def __init__(self, path: str, name: str, report: Report, taken: set[str]) -> None:
        self.path = path  # as the user wrote it
        self.name = name  # of a session that has no id of its own
        self.values: Iterator[Parsed] = iter(())
        self.unit, self.number = "line", 0
        self.continued = False  # whether the record is a further piece of the one before
        self.beside: Callable[[str], Source | None] = lambda name: None  # opens a file it refers to
        self.counts = FormatCounts()
        self.calls = 0
        self.results = 0  # tool results seen, whether or not their calls were
        self.missed = Counter[str]()  # what may be calls or results, and was not understood
        self.first_missed: str | None = None  # its place
        self.unanswered = 0  # calls with no result, after which the model replied again
        self.refused = 0
        self._report, self._taken = report, taken

    def __iter__(self) -> Iterator[Record]:
        for number, value, size in self.values:
            self.number, self.continued = number, size == CONTINUED
            if type(value) is Damaged:
                value = value.salvage()
            if type(value) is dict:
                yield value
            else:
                self.refuse(value)

    @property
    def place(self) -> str:
        return f"{self.path}:{self.number}" if self.unit == "line" else self.path

    def skip(self, reason: str | None = None) -> None:
        """Count the present record as unused. Give a reason if it ought to have been of use."""
        self.counts.skipped += 1
        if reason:
            self.refused += 1
            self.warn(f"{reason}; skipped")

    def miss(self, what: str) -> None:
        """Say that a call or a result is lost here, so that the file is only partly understood.

        `what` is a short phrase, such as "result with no call". Equal ones are counted together.
        """
        self.first_missed = self.first_missed or self.place
        is_named = what in self.missed or len(self.missed) < _KINDS_NAMED
        self.missed[what if is_named else "other"] += 1

    def unknown(self, noun: str, kind: object, value: Any = None) -> None:
        """A record, item or block is of an unknown kind. It is missed if it may hold a call."""
        if may_hold_a_call(kind, value):
            self.miss(f"{noun} of the unknown kind {kind!r:.60}")

    def warn(self, message: str) -> None:
        self._report.warn(f"{self.place}: {message}")

    def refuse(self, value: object) -> None:
        """Skip a value that is not a JSON object."""
        if not isinstance(value, Damaged):
            self.skip(f"expected a JSON object, got {type(value).__name__}")
        elif value.cut_short:
            self.counts.skipped += 1
            self.refused += self.unit != "line"
            self.warn("the file ends half-written; read up to there")
        elif self.unit == "line":
            self.skip(value.reason)
        else:
            raise Unreadable(value.reason)

    def claim(self, session_id: str) -> str:
        """The id, with a number added if another transcript has it: two runs must stay apart."""
        session_id = session_id[-480:].encode(errors="replace").decode()
        unique, copies = session_id, 1
        while unique in self._taken:
            copies += 1
            unique = f"{session_id}~{copies}"
        self._taken.add(unique)
        return unique


@dataclass(frozen=True)
class Format:
    """The first record that any format recognises decides which one reads the whole file.

    If none does, the file goes to the first format that one of its records `resembles`.
    """

    name: str
    recognises: Callable[[Record], bool]
    read: Callable[[Source], Iterator[Event]]
    resembles: Callable[[Record], bool] = lambda record: False

"""Events out of any files, whatever their formats."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from ...client.pricing import Prices
from ...schemas.events import Event, ModelTurn, ToolCall
from . import inspect_archive, otlp
from .calls_only import calls_only, user_turns_between_calls
from .events import FORMAT as EVENTS
from .files import DAMAGE, Input, find, opened
from .recognition import NoRuns, Unknown, recognise
from .report import FormatCounts, Report, counted
from .source import Format, Source, Unreadable
from .values import Damaged, Parsed, parse

_EVENTS_TO_TRUST = 1000  # with no call among them


class Reading:
    """Iterate it once for the events. A file that cannot be read goes into `report.errors`.

    With `model_turns`, a transcript's replies are events too, and hold its tokens and cost;
    without, its calls hold them. A model turn with no cost gets one from `prices`.
    """

    def __init__(
        self,
        paths: Iterable[str | os.PathLike[str]],
        report: Report | None = None,
        *,
        model_turns: bool = False,
        prices: Prices | None = None,
    ) -> None:
        self.report = report or Report()
        self._model_turns, self._prices = model_turns, prices or Prices.load()
        self._inputs = find(paths, self.report.error)
        self._taken: set[str] = set()
        self._was_referred_to: dict[str, bool] = {}  # for each file read so far
        self.source: Source | None = None  # the one being read
        self._total_bytes = sum(each.size for each in self._inputs)
        self._bytes_before = 0
        self._file: io.BufferedReader | None = None

    def measure(self) -> tuple[int, int, int]:
        """Bytes read, bytes in all, and calls read. It may be asked from another thread."""
        file, done = self._file, self._bytes_before
        with suppress(OSError, ValueError):  # a pipe, or just closed
            done += os.lseek(file.fileno(), 0, os.SEEK_CUR) if file else 0
        return done, self._total_bytes, self.report.calls

    def __iter__(self) -> Iterator[Event]:
        for each in self._inputs:
            source = self.source = self._source(each)
            try:
                yield from self._read(each, source)
            except NoRuns:
                self.report.passed_over.append(source.path)
            except Unknown as error:
                if each.expected:
                    self.report.error(f"{source.path}: {error}")
                else:
                    self.report.passed_over.append(source.path)
            except OSError as error:
                self.report.error(f"{source.path}: {error.strerror or error}")
            except (Unreadable, *DAMAGE) as error:
                self.report.error(f"{source.path}: {error}")
            self._bytes_before += each.size

    def _read(self, each: Input, source: Source) -> Iterator[Event]:
        if each.companion:
            raise NoRuns
        if self._was_referred_to.setdefault(os.path.realpath(each.path), False):
            return
        reader = recognise(source, each.expected)
        counts = source.counts = self.report.formats.setdefault(reader.name, FormatCounts())
        counts.files += 1
        calls_before, event = counts.calls, None
        for event in self._events(reader, source):
            if type(event) is ToolCall:
                counts.calls += 1
            elif type(event) is ModelTurn:
                counts.turns += 1
                event = self._prices.priced(event)
            yield event
        counts.files_without_calls += counts.calls == calls_before
        self._report_losses(source, reader, counts.calls - calls_before)
        if event is None and source.refused:
            raise Unreadable(f"read as {reader.name}, it has no valid record")

    def _report_losses(self, source: Source, reader: Format, calls: int) -> None:
        """A warning if calls or results were lost, and an error if more was lost than read."""
        if source.results and not calls:
            raise Unreadable(
                f"read as {reader.name}, it has {counted(source.results, 'tool result')} but no "
                "calls; they may be written in a syntax that this reader does not know"
            )
        losses = [f"{what} ({count:,})" for what, count in source.missed.items()]
        if source.unanswered > 1 and not source.results:
            losses.append("no call has a result, so only the calls are judged")
        if losses:
            self.report.partly_understood.append(source.path)
            tell = self.report.error if source.missed.total() > calls else self.report.warn
            tell(
                f"{source.first_missed or source.path}: only partly understood as {reader.name}, "
                f"with {counted(calls, 'call')} read: {'; '.join(losses)}"
            )

    def _events(self, reader: Format, source: Source) -> Iterator[Event]:
        events = reader.read(source)
        if reader is EVENTS:
            return events
        if not self._model_turns:
            is_otlp = reader.name == otlp.FORMAT.name  # its programs may expect calls alone
            return calls_only(user_turns_between_calls(events) if is_otlp else events)
        return _if_understood(events, source)

    def _source(self, each: Input) -> Source:
        source = Source(each.path, each.name, self.report, self._taken)
        source.values = self._values(each, source)
        source.beside = lambda name: self._beside(source, name)
        return source

    def _beside(self, source: Source, name: str) -> Source | None:
        """A file that a transcript refers to. It is read once, and only from the same folder."""
        folder = Path(source.path).parent
        path = folder / name
        if not (path.is_file() and path.resolve().is_relative_to(folder.resolve())):
            source.warn(f"it refers to {name:.200}, which is not in its folder")
        elif (real := os.path.realpath(path)) not in self._was_referred_to:
            self._was_referred_to[real] = True
            other = self._source(Input((str(path),)))
            other.counts = source.counts
            other.counts.files += 1
            return other
        return None

    def _values(self, each: Input, source: Source) -> Iterator[Parsed]:
        for path in each.paths:
            last: Parsed = 0, None, 0
            try:
                with opened(path) as (content, self._file):
                    source.unit, values = self._parse(content, source)
                    if len(each.paths) > 1:
                        source.unit = "document"
                    for last in values:
                        yield last
            except EOFError:
                yield last[0] + 1, Damaged("compressed data that is cut short", cut_short=True), 0

    def _parse(self, content: io.BufferedReader, source: Source) -> tuple[str, Iterator[Parsed]]:
        if not content.peek(4).startswith(inspect_archive.MAGIC):
            return parse(content)
        return "document", inspect_archive.members(
            content, lambda problem: self.report.error(f"{source.path}: {problem}")
        )


def _if_understood(events: Iterator[Event], source: Source) -> Iterator[Event]:
    """Nothing of a file whose calls were all missed: its model would seem only to talk."""
    head: list[Event] = []
    try:
        for event in islice(events, _EVENTS_TO_TRUST):
            head.append(event)
            if type(event) is ToolCall:
                break
    except Exception:  # what was read before the damage is still of use
        yield from head
        raise
    if (head and type(head[-1]) is ToolCall) or not (source.results or source.missed):
        yield from chain(head, events)
    elif rest := next((event for event in events if type(event) is ToolCall), None):
        source.warn(f"of what comes before its first call, only {len(head):,} events are read")
        yield from chain(head, [rest], events)

"""What every reader of transcripts shares: the loop over a file's records."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator

from ...schemas.events import Event
from .signs import call_in
from .source import Record, Source

_MALFORMED = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)


class Parser(ABC):
    """Reads one file of one format. A record of an unexpected shape is reported and skipped."""

    leaves_out_calls = False  # on purpose, so that a file with none read may yet be understood

    def __init__(self, source: Source) -> None:
        self.source = source
        self.ready: deque[Event] = deque()

    @abstractmethod
    def take(self, record: Record) -> bool:
        """Pass what the record says to a Transcript. False if it says nothing of use."""

    @abstractmethod
    def finish(self) -> None:
        """Flush every Transcript."""

    @classmethod
    def read(cls, source: Source) -> Iterator[Event]:
        return cls(source).events()

    def events(self) -> Iterator[Event]:
        unread: str | None = None
        try:
            for record in self.source:
                if not (unread or self.source.calls or self.leaves_out_calls):
                    unread = call_in(record)
                try:
                    if not self.take(record):
                        self.source.skip()
                except _MALFORMED as error:
                    self.source.skip(f"unexpected shape ({type(error).__name__}: {error!s:.100})")
                yield from self.drain()
        except Exception:  # what was read before the damage is still of use
            self.finish()
            yield from self.drain()
            raise
        self.finish()
        if unread and not (self.source.calls or self.source.missed or self.source.refused):
            self.source.miss(f"call in a form or place that is not read, such as {unread!r}")
        yield from self.drain()

    def drain(self) -> Iterator[Event]:
        while self.ready:
            yield self.ready.popleft()

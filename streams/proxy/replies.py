"""Readers of a model's reply. Each takes a copy as the reply passes through, and reports it."""

import re
from abc import ABC, abstractmethod

from ...detectors.text.repetition import READ, ends_in_repetition
from ...history.readers.content import arguments, fields, first_object, objects
from ..gateway.bodies import parse_json
from .exchange import Exchange

_END_OF_EVENT = re.compile(rb"\r?\n\r?\n")
_DATA = re.compile(rb"^data:(.*)", re.MULTILINE)
_CHECK_EVERY = 1024  # bytes of text
_CHECKS, _CHECKS_OF_DATA = 4, 32  # in a row that must find repetition
_DATA_ITEM = re.compile(rb'[\]}"\d],')  # a list may rightly hold one value many times
_NOTE = "\n\n[Loopwarden ended this reply: it was repeating itself.]"


class Reader(ABC):
    may_end = False

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.unread: bytearray = bytearray()

    def may_end_within(self, size: int) -> bool:
        """Whether it has to be fed so many bytes before they are passed on."""
        return False

    def feed(self, data: bytes) -> bytes | None:
        """If the reply is to end here, returns what to send in place of `data` and the rest."""
        self.unread += data

    @abstractmethod
    def finish(self, is_whole: bool) -> None: ...


class ErrorReader(Reader):
    def __init__(self, exchange: Exchange, status: int, request_body: bytes) -> None:
        super().__init__(exchange)
        self._status, self._request_body = status, request_body

    def finish(self, is_whole: bool) -> None:
        value = arguments(self.unread.decode(errors="replace"))
        error = fields(value) or first_object(value)
        text = self.exchange.request.secrets.error_text(error, self._request_body)
        self.exchange.report_failure(f"HTTP {self._status} {text}".strip())


class JsonReader(Reader):
    def finish(self, is_whole: bool) -> None:
        if is_whole:
            value, stream = parse_json(bytes(self.unread)), self.exchange.request.api.stream()
            for chunk in objects(value):  # Gemini streams a list, unless it is asked for events
                stream.add(chunk)
            self.exchange.report_reply(stream.body() if stream.last else fields(value), is_whole)


class EventReader(Reader):
    """For server-sent events. With `may_end`, it ends a reply that has degenerated."""

    def __init__(self, exchange: Exchange, may_end: bool) -> None:
        super().__init__(exchange)
        self._api, self._stream = exchange.request.api, exchange.request.api.stream()
        self.may_end, self._repetition = may_end, _Repetition()
        self._is_reported = False

    def may_end_within(self, size: int) -> bool:
        return self.may_end and self._repetition.may_be_found_within(size + len(self.unread))

    def feed(self, data: bytes) -> bytes | None:
        start, before = 0, len(self.unread)
        self.unread += data
        while end := _END_OF_EVENT.search(self.unread, max(start, before - 3)):
            event, start = self.unread[start : end.start()], end.end()
            if self._read(event) and self._api.can_end(self._stream):
                return data[: start - before] + self._ending()
        del self.unread[:start]
        return None

    def finish(self, is_whole: bool) -> None:
        if is_whole and self.unread:
            self._read(self.unread)
        self._report(is_whole)

    def _read(self, event: bytearray) -> bool:
        """Returns whether the text has degenerated. A client may go on before the stream ends."""
        data = b"\n".join(_DATA.findall(event)).strip()
        if data == b"[DONE]":
            self._report(is_whole=True)
        if not data.startswith(b"{"):
            return False
        text = self._stream.add(chunk := parse_json(data))
        if chunk.get("type") in self._api.last_events:
            self._report(is_whole=True)
        elif chunk.get("error") or chunk.get("type") == "error":
            self._is_reported = True
            self.exchange.report_failure(self.exchange.request.secrets.error_text(chunk, None))
        return self.may_end and self._repetition.goes_on_in(text)

    def _report(self, is_whole: bool) -> None:
        if self._stream.last and not self._is_reported:
            self._is_reported = True
            self.exchange.report_reply(self._stream.body(), is_whole)

    def _ending(self) -> bytes:
        self._is_reported, request = True, self.exchange.request
        usage = self.exchange.report_reply(self._stream.body(), is_whole=False, is_degenerate=True)
        return self._api.ending(self._stream, self._api.reply(_NOTE, request.model or ""), usage)


class _Repetition:
    """It asks for more than the workers' rule does, since it acts at once."""

    def __init__(self) -> None:
        self._end, self._unchecked, self._found = bytearray(), 0, 0

    def may_be_found_within(self, size: int) -> bool:
        return self._found + (self._unchecked + size) // _CHECK_EVERY >= _CHECKS

    def goes_on_in(self, text: str) -> bool:
        self._end += (added := text.encode())
        self._unchecked += len(added)
        if self._unchecked >= _CHECK_EVERY:
            del self._end[:-READ]
            checks, self._unchecked = divmod(self._unchecked, _CHECK_EVERY)
            self._found = self._found + checks if ends_in_repetition(bytes(self._end)) else 0
        if self._found < _CHECKS:
            return False
        return self._found >= _CHECKS_OF_DATA or not _DATA_ITEM.search(self._end[-_CHECK_EVERY:])

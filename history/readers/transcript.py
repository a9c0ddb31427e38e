"""What every reader of transcripts needs: calls paired with their results, then made events."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from typing import Any, Literal

from ...schemas.errors import InvalidEvent
from ...schemas.events import Event
from ...schemas.wire import event_from
from .content import amount, clipped, seconds
from .source import Record, Source

Status = Literal["ok", "error"] | None

MAX_WAITING = 512  # events held back behind a call whose result has not come
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)


class Parser(ABC):
    """Reads one file of one format. A record of an unexpected shape is reported and skipped."""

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
        try:
            for record in self.source:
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
        yield from self.drain()

    def drain(self) -> Iterator[Event]:
        while self.ready:
            yield self.ready.popleft()


class Transcript:
    """One session. Its events come out in the order of the calls, not of their results.

    The last `hold` calls are held back, since what they cost may be reported after their results.
    """

    def __init__(
        self, parser: Parser, name: object, agent: str, parent: str | None = None, hold: int = 1
    ) -> None:
        self.session_id = parser.source.claim(str(name or parser.source.name))
        self.calls = 0
        self._parser = parser
        self._common = {"session_id": self.session_id, "agent": agent, "parent_session_id": parent}
        self._seq = 0
        self._warned_of_time = False
        self._queue: deque[Record] = deque()
        self._held: deque[Record] = deque(maxlen=hold)
        self._unanswered: dict[object, Record] = {}
        self._reply: list[Record] = []  # the calls of the model's present reply
        self._reply_ts: float | None = None
        self._last_ts: float | None = None
        self._unspent = {"tokens": 0, "cost_usd": 0.0}

    def reply(self, time: object = None) -> None:
        """The model replies. Its calls share a time, which is what marks them as parallel."""
        ts = self._seconds(time)
        # A time equal to the last was filled in afterwards, so it is treated as unknown.
        self._reply_ts, self._last_ts = (None if ts == self._last_ts else ts), ts
        self._reply = []

    def call(self, tool: object, args: Any, call_id: object = None) -> None:
        if not tool or not isinstance(tool, str):
            raise ValueError("a call has no tool name")
        call = {"tool": tool[:256], "args": clipped(args), "ts": self._reply_ts}
        self._unanswered.pop(call_id, None)
        self._unanswered[object() if call_id is None else call_id] = call
        self.calls += 1
        self._reply.append(call)
        del self._reply[:-MAX_WAITING]
        self._held.append(call)
        self._charge(call)
        self._push(call)

    def awaits(self, call_id: object) -> bool:
        """Whether the present reply has made this call already, and has no result for it."""
        return any(call is self._unanswered.get(call_id) for call in self._reply)

    def result(self, output: Any, status: Status = None, call_id: object = None) -> bool:
        """With no id, it answers the present reply's first open call. False if there is none."""
        self._parser.source.results += 1
        if call_id is None:
            first = next((call for call in self._reply if "output" not in call), None)
            call_id = next((key for key, call in self._unanswered.items() if call is first), None)
        call = self._unanswered.pop(call_id, None)
        if call is not None:
            call.update(output=clipped(output), status=status)
        return call is not None

    def spend(self, tokens: object = None, cost_usd: object = None) -> None:
        """Charge it to the present reply's first call or, if that has none yet, the next call."""
        self._unspent["tokens"] += int(amount(tokens))
        self._unspent["cost_usd"] += amount(cost_usd)
        if unsent := next((call for call in self._reply if "seq" not in call), None):
            self._charge(unsent)

    def share_out(self, tokens: float, cost_usd: float) -> None:
        """Give each call an equal part of totals that are known only for the whole run."""
        for call in self._held:
            self._unspent = {
                "tokens": round(tokens / self.calls),
                "cost_usd": cost_usd / self.calls,
            }
            self._charge(call)

    def user_turn(self, time: object = None) -> None:
        self._reply = []
        self._push({"type": "user_turn", "ts": self._seconds(time)})

    def end(self, outcome: Literal["success", "failure"] | None) -> None:
        self._push({"type": "session_end", "outcome": outcome})

    def flush(self) -> None:
        if self._held:
            self._charge(self._held[-1])
        while self._queue:
            self._send()
        self._held.clear()
        self._reply = []

    def _seconds(self, time: object) -> float | None:
        ts = seconds(time)
        if time and ts is None and not self._warned_of_time:
            self._parser.source.warn(f"the time {time!r:.60} is not ISO 8601, so pace is unknown")
            self._warned_of_time = True
        return ts

    def _charge(self, call: Record) -> None:
        for name, unspent in self._unspent.items():
            if unspent:
                call[name] = call.get(name, 0) + unspent
        self._unspent = {"tokens": 0, "cost_usd": 0.0}

    def _push(self, fields: Record) -> None:
        self._queue.append(fields)
        while self._queue and (len(self._queue) > MAX_WAITING or self._is_complete(self._queue[0])):
            self._send()

    def _is_complete(self, fields: Record) -> bool:
        return "tool" not in fields or ("output" in fields and fields is not self._held[0])

    def _send(self) -> None:
        fields = self._queue.popleft()
        if "tool" in fields and "output" not in fields:
            self._unanswered = {
                k: call for k, call in self._unanswered.items() if call is not fields
            }
        fields["seq"], self._seq = self._seq, self._seq + 1
        try:
            self._parser.ready.append(event_from(self._common | fields))
        except InvalidEvent as error:
            self._parser.source.skip(f"call {fields['seq']} is not valid: {error}")

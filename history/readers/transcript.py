"""The replies, calls and results of one session, made into events."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any, Literal

from cachetools import FIFOCache

from ...schemas.errors import InvalidEvent
from ...schemas.wire import event_from
from .content import Status, clipped, seconds
from .parser import Parser
from .replies import ReplyText, Usage, name_of
from .source import Record

MAX_WAITING = 512  # calls held back behind one whose result has not come
_MAX_QUEUED = 2 * MAX_WAITING  # since each may come with a model turn


@dataclass
class _Turn:
    fields: Record
    text: ReplyText = field(default_factory=ReplyText)
    usage: Usage = field(default_factory=Usage)
    sent: bool = False


class Transcript:
    """One session. A reply's turn comes out first, then its calls in the order they were made.

    The last `hold` turns are held back, since more of their text and usage may be still to come.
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
        self._queue: deque[Record | _Turn] = deque()
        self._held: deque[_Turn] = deque(maxlen=hold)
        self._turn: _Turn | None = None  # of the present reply
        self._unanswered: dict[object, Record] = {}
        self._settled = FIFOCache[object, None](MAX_WAITING)  # ids of calls that wait no longer
        self._reply: list[Record] = []  # the calls of the model's present reply
        self._reply_ts: float | None = None
        self._last_ts: float | None = None
        self._unspent = Usage()

    def reply(self, time: object = None, model: object = None, provider: object = None) -> None:
        """The model replies. Until `say` gives it a text, the reply is empty."""
        self._parser.source.unanswered += sum("output" not in call for call in self._reply)
        self.begin_calls(time)
        names = {"model": name_of(model), "provider": name_of(provider)}
        self._turn = _Turn({"type": "model_turn", "ts": self._reply_ts} | names)
        self._turn.usage, self._unspent = self._unspent, Usage()
        self._held.append(self._turn)
        self._push(self._turn)

    def failed_reply(self, time: object, error: Any, model: object = None) -> None:
        """A request to the model failed."""
        self.reply(time, model)
        self._held[-1].fields.update(status="error", text=clipped(error) or None)

    def say(self, content: Any, reasoning: Any = None) -> None:
        """Add to the present reply's text. Each is a text or a list of content blocks."""
        if self._turn:
            self._turn.text.add(content, reasoning)

    def end_reply(self) -> None:
        """What is spent from here on is the next reply's."""
        self._turn, self._reply = None, []

    def begin_calls(self, time: object = None) -> None:
        """The calls that follow share a time, which is what marks them as parallel."""
        ts = self._seconds(time)
        # A time equal to the last was filled in afterwards, so it is treated as unknown.
        self._reply_ts, self._last_ts = (None if ts == self._last_ts else ts), ts
        self._reply = []

    def call(self, tool: object, args: Any, call_id: object = None) -> None:
        if not tool or not isinstance(tool, str):
            self.say({"call": args})  # so that the reply is not taken for an empty one
            raise ValueError("a call has no tool name")
        call = {"tool": tool[:256], "args": clipped(args), "ts": self._reply_ts}
        self._unanswered.pop(call_id, None)
        self._unanswered[object() if call_id is None else call_id] = call
        self.calls += 1
        self._parser.source.calls += 1
        self._reply.append(call)
        del self._reply[:-MAX_WAITING]
        self._push(call)

    def awaits(self, call_id: object) -> bool:
        """Whether the present reply has made this call already, and has no result for it."""
        return any(call is self._unanswered.get(call_id) for call in self._reply)

    def lacks_result(self, call_id: object) -> bool:
        return call_id in self._unanswered

    def result(self, output: Any, status: Status = None, call_id: object = None) -> bool:
        """With no id, it answers the present reply's first open call. False if there is none."""
        self._parser.source.results += 1
        if call_id is None:
            first = next((call for call in self._reply if "output" not in call), None)
            call_id = next((key for key, call in self._unanswered.items() if call is first), None)
        call = self._unanswered.pop(call_id, None)
        if call is not None:
            call.update(output=clipped(output), status=status)
            self._settled[call_id] = None
        elif call_id not in self._settled:
            self._parser.source.miss("result with no call")
        return call is not None

    def spend(self, usage: Usage) -> None:
        """Charge it to the present reply or, between replies, to the next."""
        if self._turn and not self._turn.sent:
            self._turn.usage += usage
        else:
            self._unspent += usage

    def share_out(self, total: Usage, model: object) -> None:
        """Give the turns that are held what is known only for the whole run, in equal parts."""
        turns = [turn for turn in self._held if not turn.sent]
        while turns:
            part, turn = total.part(len(turns)), turns.pop()
            turn.usage += part
            turn.fields["model"] = name_of(model) or turn.fields["model"]
            total = total.since(part)

    def user_turn(self, time: object = None) -> None:
        self._reply = []
        self._push({"type": "user_turn", "ts": self._seconds(time)})

    def end(self, outcome: Literal["success", "failure"] | None) -> None:
        self._push({"type": "session_end", "outcome": outcome})

    def flush(self) -> None:
        if self._held and not self._held[-1].sent:
            self._held[-1].usage += self._unspent
            self._unspent = Usage()
        while self._queue:
            self._send()
        self._held.clear()
        self.end_reply()

    def _seconds(self, time: object) -> float | None:
        ts = seconds(time)
        if time and ts is None and not self._warned_of_time:
            self._parser.source.warn(f"the time {time!r:.60} is not ISO 8601, so pace is unknown")
            self._warned_of_time = True
        return ts

    def _push(self, item: Record | _Turn) -> None:
        self._queue.append(item)
        while self._queue and (len(self._queue) > _MAX_QUEUED or self._is_complete(self._queue[0])):
            self._send()

    def _is_complete(self, item: Record | _Turn) -> bool:
        if isinstance(item, _Turn):
            return item is not self._held[0]
        return "tool" not in item or "output" in item

    def _send(self) -> None:
        item = self._queue.popleft()
        if isinstance(item, _Turn):
            item.sent = True
            for block in item.text.unknown:
                self._parser.source.unknown(
                    "block", block.get("type", next(iter(block), None)), block
                )
            item = {"text": item.text.whole()} | item.fields | item.usage.event_fields()
        elif "tool" in item and "output" not in item:
            self._unanswered = {k: call for k, call in self._unanswered.items() if call is not item}
        seq, self._seq = self._seq, self._seq + 1
        try:
            self._parser.ready.append(event_from(self._common | item | {"seq": seq}))
        except InvalidEvent as error:
            self._parser.source.skip(f"event {seq} is not valid: {error}")

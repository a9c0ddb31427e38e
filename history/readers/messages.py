"""Conversations with a model API: a list of messages, or a log of requests and responses.

Each logged request repeats the conversation so far. One that starts with a call already seen
continues that call's session, and adds only what is new. Any other is a session of its own.
Replies without calls recur in unrelated conversations, so they identify one only if it has no
calls, and only if they repeat all of it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cachetools import FIFOCache

from .api_bodies import Body, message_of
from .api_logs import bodies_in
from .api_message import RESPONSES, Call, Message
from .api_speakers import is_from_a_person, sign_of_calls
from .content import REMEMBERED, digest
from .message_replies import OpenCalls, add_reply
from .parser import Parser
from .source import Record, Source
from .transcript import MAX_WAITING, Transcript

_OPEN_SESSIONS = 1000
_UNIQUE_ID = 16  # characters; a shorter id, such as call_1, recurs in other conversations


class _Reply(NamedTuple):
    question: Message | None  # the person's message that it answers
    message: Message


@dataclass
class _MessageList:
    """How far the reading of one list of messages has got."""

    name: object = None
    model: object = None
    line: int = 0  # of its latest message
    transcript: Transcript | None = None
    last_key: int = 0  # a digest that identifies its last reply with calls
    times_seen: FIFOCache[int, int] = field(default_factory=lambda: FIFOCache[int, int](REMEMBERED))
    asked: str | None = None  # what a person last said since that reply
    repeated: list[Message] | None = field(default_factory=list[Message])  # until a call is new
    question: Message | None = None  # a person's message that has no reply yet
    replies: list[_Reply] = field(default_factory=list[_Reply])  # without calls, not passed on yet
    reply_key: int = 0  # like `last_key`, for the reply before those, with or without calls
    has_failed: bool = False  # its last request
    open_calls: OpenCalls = field(default_factory=OpenCalls)


class Messages(Parser):
    def __init__(self, source: Source, agent: str) -> None:
        super().__init__(source)
        self._agent, self._list = agent, _MessageList()
        self._open: dict[Transcript, None] = {}
        self._known = FIFOCache[int, Transcript](REMEMBERED)  # by the keys of their replies
        self._latest = FIFOCache[Transcript, int](REMEMBERED)  # each one's `last_key`
        self._latest_reply = FIFOCache[Transcript, int](REMEMBERED)  # and its `reply_key`
        self._stored = FIFOCache[str, _MessageList](MAX_WAITING)  # by the ids that continue them
        self._pieces: Message | None = None  # a reply that the next message may continue
        self._response_id: object = None
        self._line, self._on_line = 0, 0

    def take(self, record: Record) -> bool:
        request, response = bodies_in(record)
        if request:
            self._take_request(request, record.get("session_id") or record.get("conversation_id"))
        if response:
            self._take_response(response)
        return bool(request or response) or self.source.continued or self._take_bare(record)

    def _take_request(self, request: Body, name: object) -> None:
        if not self.source.continued:
            self._next_list(name)
            self._list = self._stored.get(str(request.continues), self._list)
        self._store(request)
        self._list.model = request.model or self._list.model
        for message in request.messages:
            self._take_piece(message)

    def _take_response(self, response: Body) -> None:
        if response.id is None or response.id != self._response_id:
            self._end_reply()
        self._response_id = response.id
        for message in response.messages:
            self._take_piece(message)
        self._store(response)

    def _store(self, body: Body) -> None:
        if body.id and body.api == RESPONSES:
            self._stored[str(body.id)] = self._list

    def _take_bare(self, record: Record) -> bool:
        if self.source.number != self._line:
            if self._on_line > 1:  # so each line is a list, and not a message
                self._next_list(None)
            self._line, self._on_line = self.source.number, 0
        self._on_line += 1
        if message := message_of(record):
            self._take_piece(message)
        else:
            self.source.unknown("record", next(iter(record), None), record)
        return message is not None

    def _next_list(self, name: object) -> None:
        self._end_reply()
        self._add_replies(may_be_a_copy=True)
        self._list = _MessageList(name)

    def _take_piece(self, message: Message) -> None:
        self._list.line = self.source.number
        for what in message.unknown:
            self.source.miss(what)
        reply = self._pieces
        if reply and reply.is_continued_by(message) and len(reply.calls) < MAX_WAITING:
            reply.extend(message)
        elif message.role != "system":
            self._end_reply()
            if message.role == "assistant":
                self._pieces = message
            else:
                self._take_message(message)

    def _end_reply(self) -> None:
        reply, self._pieces = self._pieces, None
        try:
            if reply:
                self._take_message(reply)
        except (TypeError, ValueError) as error:  # no fault of the record that is being read
            self.source.skip(f"a reply has an unexpected shape ({error!s:.100})")

    def _take_message(self, message: Message) -> None:
        if message.calls:
            self._take_calls(message)
        elif not self._list.last_key and (sign := sign_of_calls(message)):
            self.source.miss(f"call or result written as text, such as {sign!r:.60}")
        elif message.role == "assistant":
            self._take_reply(message)
        elif is_from_a_person(message):
            self._list.question, self._list.asked = message, message.visible_text
        elif message.role not in ("user", "tool") and not message.results:
            self.source.skip(f"a message has the unknown role {message.role!r:.40}")
            self.source.unknown("message", message.role)
        if (repeated := self._list.repeated) is not None:
            repeated.append(message)
            del repeated[:-MAX_WAITING]
        for result in message.results:
            self._list.open_calls.answer(self._session(), result)

    def _take_reply(self, message: Message) -> None:
        """A reply without calls waits, since only what follows shows whether it is new."""
        this = self._list
        if message.error or len(this.replies) >= MAX_WAITING:
            self._add_replies(may_be_a_copy=not message.error)
        this.has_failed = bool(message.error)
        if message.error:  # no request repeats it, and the question is asked again
            self._add(_Reply(None, message))
        else:
            this.replies.append(_Reply(this.question, message))
            this.question = None

    def _take_calls(self, message: Message) -> None:
        this = self._list
        key, unique = self._key_of(message.calls)
        if this.repeated is not None and key in self._known and (unique or not message.is_response):
            this.transcript, this.replies = self._known[key], []
            this.open_calls.expect(message.calls, key)
        elif this.repeated and not unique and not self._is_up_to_date():
            self._branch_off(this.repeated, message)
            return
        else:
            self._add_replies(may_be_a_copy=False)
            self._add(_Reply(this.question, message), this.open_calls.expect(message.calls, key))
            self._known[key] = transcript = self._session()
            self._latest[transcript] = self._latest_reply[transcript] = key
            this.repeated = None
        this.last_key = this.reply_key = key
        this.asked = this.question = None

    def _key_of(self, calls: list[Call]) -> tuple[int, bool]:
        """A digest that identifies a reply, and whether it does so whatever came before."""
        this, call_id = self._list, str(calls[0].id)
        unique = len(call_id) >= _UNIQUE_ID
        key = digest(this.name, this.last_key, this.asked, [call[:2] for call in calls])
        # A client may give ids to calls that the model sent with none.
        if calls[0].id is not None and key + 1 not in self._known:
            key = digest(this.name, call_id) if unique else digest(key, call_id)
        this.times_seen[key] = this.times_seen.get(key, 0) + 1
        return key + this.times_seen[key], unique

    def _is_up_to_date(self) -> bool:
        transcript, key = self._list.transcript, self._list.last_key
        return not transcript or self._latest.get(transcript, key) == key

    def _add_replies(self, may_be_a_copy: bool) -> None:
        """Pass on the replies without calls, except those that an earlier list has had."""
        this = self._list
        keys = [this.reply_key]
        for question, message in this.replies:
            asked = question and question.visible_text
            keys.append(digest(this.name, keys[-1], asked, message.visible_text))
        replies, this.replies, this.reply_key = this.replies, [], keys[-1]
        copies = sum(not reply.message.is_response for reply in replies)
        seen = max((n for n in range(copies + 1) if keys[n] in self._known), default=0)
        earlier = self._known.get(keys[seen])
        if earlier and may_be_a_copy and seen == len(replies):
            return
        if earlier and not this.transcript and self._latest_reply.get(earlier) == keys[seen]:
            this.transcript = earlier
        first = seen if earlier is this.transcript else 0
        for reply, key in zip(replies[first:], keys[first + 1 :], strict=True):
            self._add(reply)
            self._known[key] = transcript = self._session()
            self._latest_reply[transcript] = key

    def _add(self, reply: _Reply, calls: Sequence[Call] = ()) -> None:
        transcript = self._session()
        if reply.question:
            transcript.user_turn(reply.question.time)
        add_reply(transcript, reply.message, calls, self._list.model)

    def _branch_off(self, repeated: list[Message], message: Message) -> None:
        """This is another run of the same task, which only began like an earlier one."""
        this = self._list
        self._list = _MessageList(this.name, this.model, this.line, repeated=None)
        for earlier in repeated:
            self._take_message(earlier)
        self._take_calls(message)

    def _session(self) -> Transcript:
        this = self._list
        if this.transcript is None:
            name = f"{self.source.name}:{this.line}" if self._open else None
            this.transcript = Transcript(self, this.name or name, self._agent)
        self._open[this.transcript] = self._open.pop(this.transcript, None)
        if len(self._open) > _OPEN_SESSIONS:
            idlest = next(iter(self._open))
            idlest.flush()
            del self._open[idlest]
        return this.transcript

    def finish(self) -> None:
        last = self._list
        self._next_list(None)
        if last.transcript and last.question and not last.has_failed:
            last.transcript.user_turn(last.question.time)
        for transcript in self._open:
            transcript.flush()

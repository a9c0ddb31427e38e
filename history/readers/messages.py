"""OpenAI and Anthropic message lists: bare, under `messages`, or a log of whole requests.

Each logged request repeats the conversation so far. One that starts with a call already seen
continues that call's session, and adds only what is new. Any other is a session of its own.
Replies without calls recur in unrelated conversations, so they identify one only if it has no
calls, and only if they repeat all of it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from cachetools import FIFOCache

from ...schemas.events import Event
from . import message_shapes as shapes
from .claude_code import take_result
from .codex import say_item, take_output
from .content import REMEMBERED, digest, objects, text_of
from .message_shapes import ToolUse
from .replies import Usage
from .source import Format, Record, Source
from .transcript import MAX_WAITING, Parser, Transcript

_OPEN_SESSIONS = 64
_UNIQUE_ID = 16  # characters; a shorter id, such as call_1, recurs in other conversations
_ROLES = ("system", "developer", "user", "assistant", None)


@dataclass
class _Reply:
    """In the Responses API it is several items; elsewhere, one message."""

    question: Record | None  # the user's message that it answers
    messages: list[Record]
    said: int = 0  # a digest of both


@dataclass
class _MessageList:
    """How far the reading of one list of messages has got."""

    name: object = None
    model: object = None
    line: int = 0  # of its latest message
    transcript: Transcript | None = None
    last_key: int = 0  # a digest that identifies its last reply with calls
    times_seen: FIFOCache[int, int] = field(default_factory=lambda: FIFOCache[int, int](REMEMBERED))
    user_message: Record | None = None  # the latest since that reply
    repeated: list[Record] | None = field(default_factory=list[Record])  # until a call is new
    previous: Record = field(default_factory=Record)  # the message before
    question: Record | None = None  # a user's message that has no reply yet
    replies: list[_Reply] = field(default_factory=list[_Reply])  # without calls, not passed on yet
    reply_key: int = 0  # like `last_key`, for the reply before those, with or without calls


class _Messages(Parser):
    def __init__(self, source: Source, agent: str) -> None:
        super().__init__(source)
        self._agent, self._list = agent, _MessageList()
        self._open: dict[Transcript, None] = {}
        self._known = FIFOCache[int, Transcript](REMEMBERED)  # by the keys of their replies
        self._latest = FIFOCache[Transcript, int](REMEMBERED)  # each one's `last_key`
        self._latest_reply = FIFOCache[Transcript, int](REMEMBERED)  # and its `reply_key`
        self._line, self._on_line = 0, 0

    def take(self, record: Record) -> bool:
        container = shapes.container_of(record)
        if container is None:
            return self.source.continued or self._take_bare(record)
        if not self.source.continued:
            self._next_list(record.get("session_id") or record.get("conversation_id"))
        self._list.model = container.get("model") or self._list.model
        for message in objects(container["messages"]):
            if not self._take_message(message):
                self.source.skip()
        return True

    def _take_bare(self, message: Record) -> bool:
        if self.source.number != self._line:
            if self._on_line > 1:  # so each line is a list, and not a message
                self._next_list(None)
            self._line, self._on_line = self.source.number, 0
        self._on_line += 1
        return self._take_message(message)

    def _next_list(self, name: object) -> None:
        self._add_replies(may_be_a_copy=True)
        self._list = _MessageList(name)

    def _take_message(self, message: Record) -> bool:
        self._list.line = self.source.number
        role, blocks = message.get("role"), objects(message.get("content"))
        if calls := shapes.calls_in(message):
            self._take_calls(message, calls)
        elif shapes.is_from_the_model(message):
            self._take_reply(message)
        self._list.previous = message
        if self._list.repeated is not None and role not in ("system", "developer"):
            self._list.repeated.append(message)
            del self._list.repeated[:-MAX_WAITING]
        results = [block for block in blocks if str(block.get("type")).endswith("tool_result")]
        for block in results:
            take_result(self._session(), block)
        if role in ("tool", "function"):
            failed = message.get("is_error") or message.get("status") == "error"
            output, call_id = text_of(message.get("content") or ""), message.get("tool_call_id")
            self._session().result(output, "error" if failed else None, call_id)
        elif shapes.is_item(message) and not calls:
            take_output(self._session(), message)
        elif role == "user" and not results:
            self._list.user_message = self._list.question = message
        elif role not in _ROLES and not (calls or results):
            self.source.warn(f"a message has the unknown role {role!r:.40}")
            return False
        return role is not None or shapes.is_item(message) or shapes.is_from_the_model(message)

    def _take_reply(self, message: Record) -> None:
        """A reply without calls waits, since only what follows shows whether it is new."""
        this = self._list
        if name := shapes.unknown_call_in(message):
            self.source.miss(f"call in the unknown form {name!r:.60}")
            message = message | {
                "content": {name: message.get("content")}
            }  # so its text is unknown
        said = digest(*(text_of(each.get("content")) for each in (this.question or {}, message)))
        if this.replies and shapes.is_one_reply(this.previous, message):
            this.replies[-1].messages.append(message)
            this.replies[-1].said ^= said
            return
        if len(this.replies) >= MAX_WAITING:
            self._add_replies(may_be_a_copy=True)
        this.replies.append(_Reply(this.question, [message], said))
        this.question = None

    def _take_calls(self, message: Record, calls: list[ToolUse]) -> None:
        this, call_id = self._list, str(calls[0][2])
        unique = len(call_id) >= _UNIQUE_ID
        key = digest(this.name, call_id if unique else [this.last_key, this.user_message, calls])
        this.times_seen[key] = this.times_seen.get(key, 0) + 1
        key += this.times_seen[key]
        if this.repeated is not None and key in self._known:
            this.transcript, this.last_key, this.user_message = self._known[key], key, None
            this.replies, this.reply_key, this.question = [], key, None
        elif this.repeated and not unique and not self._is_up_to_date():
            self._branch_off(this.repeated, message, calls)
        else:
            self._add_calls(message, calls, key)

    def _is_up_to_date(self) -> bool:
        transcript, key = self._list.transcript, self._list.last_key
        return not transcript or self._latest.get(transcript, key) == key

    def _add_calls(self, message: Record, calls: list[ToolUse], key: int) -> None:
        this = self._list
        goes_on = shapes.is_one_reply(this.previous, message)
        reply = this.replies.pop() if goes_on and this.replies else _Reply(this.question, [])
        self._add_replies(may_be_a_copy=False)
        transcript = self._session()
        if reply.messages or not goes_on:
            self._add(_Reply(reply.question, [*reply.messages, message]))
        for call in calls:
            transcript.call(*call)
        self._known[key] = transcript
        self._latest[transcript] = self._latest_reply[transcript] = key
        this.last_key = this.reply_key = key
        this.user_message = this.question = this.repeated = None

    def _add_replies(self, may_be_a_copy: bool) -> None:
        """Pass on the replies without calls, except those that an earlier list has had."""
        this = self._list
        keys = [this.reply_key]
        for reply in this.replies:
            keys.append(digest(this.name, keys[-1], reply.said))
        replies, this.replies, this.reply_key = this.replies, [], keys[-1]
        seen = max((n for n, key in enumerate(keys) if key in self._known), default=0)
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

    def _add(self, reply: _Reply) -> None:
        transcript, last = self._session(), reply.messages[-1]
        if reply.question:
            transcript.user_turn(reply.question.get("timestamp"))
        transcript.reply(last.get("timestamp"), last.get("model") or self._list.model)
        for message in reply.messages:
            say_item(transcript, message)
        transcript.spend(Usage.of(last.get("usage"), last.get("cost")))

    def _branch_off(self, repeated: list[Record], message: Record, calls: list[ToolUse]) -> None:
        """This is another run of the same task, which only began like an earlier one."""
        self._list = _MessageList(self._list.name, self._list.model, repeated=None)
        for earlier in repeated:
            self._take_message(earlier)
        self._take_calls(message, calls)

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
        self._next_list(None)
        for transcript in self._open:
            transcript.flush()


def _read(agent: str, source: Source) -> Iterator[Event]:
    return _Messages(source, agent).events()


OPENAI = Format("openai-chat", shapes.is_openai, partial(_read, "openai-chat"), shapes.is_chat)
ANTHROPIC = Format("anthropic-messages", shapes.is_anthropic, partial(_read, "anthropic-messages"))

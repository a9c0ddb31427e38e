"""OpenAI and Anthropic message lists: bare, under `messages`, or a log of whole requests.

Each logged request repeats the conversation so far. One that starts with a call already seen
continues that call's session, and adds only what is new. Any other is a session of its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from cachetools import FIFOCache

from ...schemas.events import Event
from .claude_code import take_result
from .codex import call_of, take_output
from .content import REMEMBERED, arguments, digest, fields, objects, text_of, tokens_of
from .source import Format, Record, Source
from .transcript import MAX_WAITING, Parser, Transcript

_OPEN_SESSIONS = 64
_UNIQUE_ID = 16  # characters; a shorter id, such as call_1, recurs in other conversations
_ROLES = ("system", "developer", "user", "assistant", None)
_USES = ("tool_use", "server_tool_use", "mcp_tool_use")

_ToolUse = tuple[object, Any, object]  # tool, arguments, id


def _container(record: Record) -> Record | None:
    holders = (record, fields(record.get("request")), fields(record.get("body")))
    return next((each for each in holders if type(each.get("messages")) is list), None)


def _messages(record: Record) -> list[Record]:
    container = _container(record)
    return [record] if container is None else objects(container["messages"])


def _is_item(message: Record) -> bool:
    return "call_id" in message and str(message.get("type")).endswith(("_call", "_call_output"))


def _is_openai(record: Record) -> bool:
    return any(
        _is_item(message)
        or message.get("role") in ("tool", "function")
        or ("role" in message and (message.get("tool_calls") or message.get("function_call")))
        for message in _messages(record)
    )


def _is_anthropic(record: Record) -> bool:
    return any(
        block.get("type") in (*_USES, "tool_result")
        for message in _messages(record)
        if "role" in message
        for block in objects(message.get("content"))
    )


def _is_chat(record: Record) -> bool:
    return any("role" in message and "content" in message for message in _messages(record))


@dataclass
class _MessageList:
    """How far the reading of one list of messages has got."""

    name: object = None
    transcript: Transcript | None = None
    last_key: int = 0  # a digest that identifies its last reply with calls
    times_seen: FIFOCache[int, int] = field(default_factory=lambda: FIFOCache[int, int](REMEMBERED))
    user_message: Record | None = None  # the latest since that reply
    repeated: list[Record] | None = field(default_factory=list[Record])  # until a call is new


class _Messages(Parser):
    def __init__(self, source: Source, agent: str) -> None:
        super().__init__(source)
        self._agent, self._list = agent, _MessageList()
        self._open: dict[Transcript, None] = {}
        self._known = FIFOCache[int, Transcript](REMEMBERED)  # by the keys of their replies
        self._latest = FIFOCache[Transcript, int](REMEMBERED)  # the key of each one's last reply
        self._line, self._on_line = 0, 0

    def take(self, record: Record) -> bool:
        container = _container(record)
        if container is None:
            return self.source.continued or self._take_bare(record)
        if not self.source.continued:
            self._list = _MessageList(record.get("session_id") or record.get("conversation_id"))
        for message in objects(container["messages"]):
            if not self._take_message(message):
                self.source.skip()
        return True

    def _take_bare(self, message: Record) -> bool:
        if self.source.number != self._line:
            if self._on_line > 1:  # so each line is a list, and not a message
                self._list = _MessageList()
            self._line, self._on_line = self.source.number, 0
        self._on_line += 1
        return self._take_message(message)

    def _take_message(self, message: Record) -> bool:
        role, blocks = message.get("role"), objects(message.get("content"))
        if calls := _calls(message):
            self._take_calls(message, calls)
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
        elif _is_item(message) and not calls:
            take_output(self._session(), message)
        elif role == "user" and not results:
            self._list.user_message = message
        elif role not in _ROLES and not (calls or results):
            self.source.warn(f"a message has the unknown role {role!r:.40}")
            return False
        return role is not None or _is_item(message)

    def _take_calls(self, message: Record, calls: list[_ToolUse]) -> None:
        this, call_id = self._list, str(calls[0][2])
        unique = len(call_id) >= _UNIQUE_ID
        key = digest(this.name, call_id if unique else [this.last_key, this.user_message, calls])
        this.times_seen[key] = this.times_seen.get(key, 0) + 1
        key += this.times_seen[key]
        if this.repeated is not None and key in self._known:
            this.transcript, this.last_key, this.user_message = self._known[key], key, None
        elif this.repeated and not unique and not self._is_up_to_date():
            self._branch_off(this.repeated, message, calls)
        else:
            self._add_reply(message, calls, key)

    def _is_up_to_date(self) -> bool:
        transcript, key = self._list.transcript, self._list.last_key
        return not transcript or self._latest.get(transcript, key) == key

    def _add_reply(self, message: Record, calls: list[_ToolUse], key: int) -> None:
        this, transcript = self._list, self._session()
        if this.user_message:
            transcript.user_turn(this.user_message.get("timestamp"))
        transcript.reply(message.get("timestamp"))
        for call in calls:
            transcript.call(*call)
        transcript.spend(tokens_of(message.get("usage")), message.get("cost"))
        self._known[key] = transcript
        self._latest[transcript] = key
        this.last_key, this.user_message, this.repeated = key, None, None

    def _branch_off(self, repeated: list[Record], message: Record, calls: list[_ToolUse]) -> None:
        """This is another run of the same task, which only began like an earlier one."""
        self._list = _MessageList(self._list.name, repeated=None)
        for earlier in repeated:
            self._take_message(earlier)
        self._take_calls(message, calls)

    def _session(self) -> Transcript:
        this = self._list
        if this.transcript is None:
            name = f"{self.source.name}:{self.source.number}" if self._open else None
            this.transcript = Transcript(self, this.name or name, self._agent)
        self._open[this.transcript] = self._open.pop(this.transcript, None)
        if len(self._open) > _OPEN_SESSIONS:
            idlest = next(iter(self._open))
            idlest.flush()
            del self._open[idlest]
        return this.transcript

    def finish(self) -> None:
        for transcript in self._open:
            transcript.flush()


def _calls(message: Record) -> list[_ToolUse]:
    if _is_item(message):
        return [] if message["type"].endswith("_output") else [call_of(message)]
    blocks = (block for block in objects(message.get("content")) if block.get("type") in _USES)
    calls: list[_ToolUse] = [(use.get("name"), use.get("input"), use.get("id")) for use in blocks]
    for call in objects(message.get("tool_calls") or [message.get("function_call")]):
        body = fields(call.get("function") or call.get("custom")) or call
        args = arguments(body["arguments"]) if "arguments" in body else body.get("input")
        calls.append((body.get("name"), body.get("args", args), call.get("id")))
    return calls


def _read(agent: str, source: Source) -> Iterator[Event]:
    return _Messages(source, agent).events()


OPENAI = Format("openai-chat", _is_openai, partial(_read, "openai-chat"), _is_chat)
ANTHROPIC = Format("anthropic-messages", _is_anthropic, partial(_read, "anthropic-messages"))

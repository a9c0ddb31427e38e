"""Gemini CLI: `~/.gemini/tmp/*/chats/session-*.jsonl`, its older `.json`, and saved checkpoints.

A message is written again, under the same id, whenever one of its calls moves on. `$rewindTo` and
`$patch` change what the model will be shown, and not what it did, so they take nothing away.
"""

import re
from functools import cached_property
from pathlib import Path
from typing import Any

from cachetools import FIFOCache

from .api_message import spelled
from .content import REMEMBERED, amount, digest, fields, objects, seconds, text_of
from .gemini_output import cleaned_output
from .parser import Parser
from .replies import Usage
from .source import Format, Record, Source
from .transcript import Transcript

_NOT_A_PERSON = re.compile(
    r"\s*(?:<(?:session_context|hook_context|state_snapshot)>|This is the Gemini CLI\."
    r"|System: |Please continue\.$|\[Function Response: |Binary content (?:of type|provided)"
    r"|Here is (?:the user's editor context|a summary of changes)|$)"
)
_SAME_BATCH = 0.1  # seconds between the times of calls that were made together


def _recognises(record: Record) -> bool:
    if "type" in record:
        return record["type"] == "gemini" and "content" in record
    if record.keys() >= {"sessionId", "projectHash"}:
        return True
    if "parts" in record:  # the oldest checkpoints are bare lists
        return "This is the Gemini CLI." in _text_in(objects(record["parts"]))[:100]
    return any(
        message.get("type") == "gemini" or ("parts" in message and "messages" not in record)
        for message in _messages_in(record)
    )


def _messages_in(record: Record) -> list[Record]:
    if "type" in record or "parts" in record:
        return [record]
    record = fields(record.get("$set")) or record
    if "messages" in record:
        return objects(record["messages"])
    history = objects(record.get("clientHistory") or record.get("history"))
    return [message for message in history if "role" in message]


class _GeminiCli(Parser):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._header: Record = {}
        self._spent = FIFOCache[object, Usage](REMEMBERED)  # by each message seen so far
        self._called = FIFOCache[int, None](REMEMBERED)
        self._waiting = FIFOCache[object, None](REMEMBERED)  # the ids of calls with no result yet
        self._prompts: list[object] = []  # the times of those since the last reply
        self._called_at: float | None = None  # in the present reply
        self._has_replied = False
        self._in_copy = False  # of earlier history

    @cached_property
    def _transcript(self) -> Transcript:
        folder = Path(self.source.path).absolute().parent  # a subagent's is chats/PARENT/
        has_parent = self._header.get("kind") == "subagent" and folder.parent.name == "chats"
        parent = folder.name if has_parent else None
        return Transcript(self, self._header.get("sessionId"), "gemini-cli", parent)

    def take(self, record: Record) -> bool:
        if is_header := "sessionId" in record and not self.source.continued:
            self._start(record)
        messages = _messages_in(record)
        if not (messages or is_header or record.keys() & {"$set", "$patch", "$rewindTo"}):
            self.source.unknown("record", next(iter(record), None), record)
        return sum(map(self._take_message, messages)) > 0 or is_header

    def _start(self, header: Record) -> None:
        if self._header and header["sessionId"] != self._header["sessionId"]:  # files were joined
            self.finish()
            del self._transcript
            self._has_replied = False
        self._header = header

    def _take_message(self, message: Record) -> bool:
        kind, content = message.get("type", message.get("role")), _content_of(message)
        parts = [{"text": content}] if type(content) is str else objects(content)
        is_new = message.get("id") is None or message["id"] not in self._spent
        self._spent.setdefault(message.get("id"), Usage())
        if kind in ("gemini", "model"):
            return self._take_reply(message, parts, is_new)
        if kind == "user":
            return is_new and self._take_prompt(message, parts)
        if kind == "error" and is_new and "API Error" in (error := _text_in(parts)):
            self._pass_on_prompts()
            self._transcript.failed_reply(message.get("timestamp"), error)
            return True
        if kind not in ("info", "warning", "error"):
            self.source.unknown("message", kind, message)
        return False

    def _take_prompt(self, message: Record, parts: list[Record]) -> bool:
        if responses := _named(parts, "functionResponse"):
            return not self._in_copy and sum(map(self._take_response, responses)) > 0
        is_a_person = any(not _NOT_A_PERSON.match(str(part.get("text"))) for part in parts)
        if not is_a_person or self._header.get("kind") == "subagent":
            return False
        self._prompts = [*self._prompts[-100:], message.get("timestamp")]
        return True

    def _take_reply(self, message: Record, parts: list[Record], is_new: bool) -> bool:
        """After compression, the history that is kept is written again: with new ids, no model."""
        is_recorded = any(map(message.get, ("model", "tokens", "toolCalls")))
        self._in_copy = self._has_replied and not is_recorded and type(_content_of(message)) is list
        if self._in_copy:
            if is_new:
                self._prompts.clear()  # they are part of the copy
            return False
        self._has_replied |= is_recorded
        if is_new:
            self._begin_reply(message, parts)
        more = _usage_of(fields(message.get("tokens"))).since(self._spent[message.get("id")])
        self._transcript.spend(more)
        self._spent[message.get("id")] += more
        for place, call in enumerate(objects(message.get("toolCalls"))):
            self._take_call(call, digest(message.get("id"), call.get("id", place)))
        if is_new and "toolCalls" not in message:  # as in a checkpoint
            for call in _named(parts, "functionCall"):
                self._begin_call(call)
        return True

    def _begin_reply(self, message: Record, parts: list[Record]) -> None:
        self._pass_on_prompts()
        self._transcript.reply(message.get("timestamp"), message.get("model"))
        self._called_at = None
        for part in parts:
            text = part.get("text")
            self._transcript.say(*((None, text) if part.get("thought") else (text,)))
        for thought in objects(message.get("thoughts")):
            self._transcript.say(None, thought.get("description") or thought.get("subject"))

    def _take_call(self, call: Record, key: int) -> None:
        call_id, status, parts = call.get("id"), call.get("status"), objects(call.get("result"))
        if key not in self._called:
            self._begin_call(call)
            self._called[key] = None
        if call_id in self._waiting and (parts or status in ("success", "error", "cancelled")):
            self._answer(call, _response_to(call), failed=status in ("error", "cancelled"))

    def _begin_call(self, call: Record) -> None:
        """Older versions add the calls of a reply with no text to the message before it."""
        time = seconds(call.get("timestamp"))
        if time and self._called_at and time - self._called_at > _SAME_BATCH:
            self._transcript.begin_calls(time)
        self._transcript.call(call.get("name"), call.get("args"), call.get("id"))
        self._waiting[call.get("id")], self._called_at = None, time

    def _take_response(self, response: Record) -> bool:
        """Outside a checkpoint, it mostly repeats a result that its call has already."""
        if self._has_replied and response.get("id") not in self._waiting:
            return False
        return self._answer(response, response.get("response"), failed=False)

    def _answer(self, call: Record, response: Any, failed: bool) -> bool:
        self._waiting.pop(call.get("id"), None)
        error = fields(response).get("error")
        output = text_of(error or fields(response).get("output", response))
        if type(output) is str:
            output, exited = cleaned_output(call.get("name"), output)
            failed |= exited
        return self._transcript.result(output, "error" if failed or error else "ok", call.get("id"))

    def _pass_on_prompts(self) -> None:
        while self._prompts:
            self._transcript.user_turn(self._prompts.pop(0))

    def finish(self) -> None:
        self._pass_on_prompts()
        self._transcript.flush()


def _content_of(message: Record) -> Any:
    return message.get("content", message.get("parts"))


def _named(parts: list[Record], name: str) -> list[Record]:
    return [fields(found) for part in parts if (found := spelled(part, name))]


def _text_in(parts: list[Record]) -> str:
    return "".join(str(part.get("text", "")) for part in parts)


def _response_to(call: Record) -> Any:
    """A call's result may hold its whole batch's responses, and beside them the files it read."""
    parts = objects(call.get("result"))
    responses = _named(parts, "functionResponse")
    own = [each for each in responses if each.get("id") == call.get("id")] or responses
    if not own:
        return call.get("result") or call.get("resultDisplay")
    files = [part for part in parts if "functionResponse" not in part]
    if files and len(responses) == 1:
        return [part if "text" in part else part | {"type": "image"} for part in files]
    return own[0].get("response")


def _usage_of(tokens: Record) -> Usage:
    given, for_tools, cached, output, thoughts = (
        amount(tokens.get(name)) for name in ("input", "tool", "cached", "output", "thoughts")
    )
    return Usage(given + for_tools, cached, output + thoughts)


FORMAT = Format("gemini-cli", _recognises, _GeminiCli.read)

"""Claude Code: `~/.claude/projects/*/SESSION.jsonl`, its subagents, and `stream-json` output."""

import re
from dataclasses import dataclass, field

from cachetools import FIFOCache

from .content import REMEMBERED, digest, fields, objects, text_of, texts_of
from .parser import Parser
from .replies import CALL_BLOCKS, Usage
from .source import Format, Record, Source
from .transcript import MAX_WAITING, Transcript

_REMINDERS = re.compile(r"(?:\s*<system-reminder>.*?</system-reminder>)*\s*", re.DOTALL)
_NOTICES = (
    *("<task-notification>", "<agent-notification>", "<bash-notification>", "[SYSTEM NOTIFICATION"),
    *("<teammate-message", "<agent-message", "<cross-session-message", "Another Claude session"),
    *("<system-reminder>", "<local-command-", "<bash-std", "<tick>"),
    *("Stop hook feedback:", "Caveat: The messages below", "This session is being continued from"),
)
_OPEN_THREADS = 1000
_NO_MODEL = "<synthetic>"  # marks what Claude Code itself writes in the place of a reply
_BOOKKEEPING = ("summary", "file-history-snapshot", "queue-operation")
_WITHOUT_NEW_CALLS = (  # the beginnings of the types of lines that only refer to calls
    *("progress", "attachment", "system", "result", "stream_event", "api-request"),
    *("tool_progress", "tool_use_summary", "control_", "content-replacement"),
)
_PEOPLE = (None, "human", "channel")  # among the origins of a prompt


def _recognises(record: Record) -> bool:
    return record.get("type") in ("user", "assistant") and "content" in fields(
        record.get("message")
    )


def _resembles(record: Record) -> bool:
    return "type" in record and (record["type"] in _BOOKKEEPING or "sessionId" in record)


@dataclass
class _Thread:
    """The session itself, or one of its subagents."""

    transcript: Transcript
    message_id: object = None  # one message spans several lines, each with the usage so far
    usage: Usage = field(default_factory=Usage)
    early: dict[object, Record] = field(default_factory=dict[object, Record])  # before their calls

    def flush(self) -> None:
        while self.early:
            take_result(self.transcript, self.early.popitem()[1])
        self.transcript.flush()


class _ClaudeCode(Parser):
    leaves_out_calls = True  # those of other sessions, which some lines repeat

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._threads: dict[tuple[str, str | None], _Thread] = {}
        self._seen = FIFOCache[int, None](REMEMBERED)
        self._called = FIFOCache[object, None](REMEMBERED)  # the ids of calls

    def take(self, record: Record) -> bool:
        record = _queued_prompt(record) or record
        is_retried = (record.get("type"), record.get("subtype")) == ("system", "api_error")
        if not (is_retried or _recognises(record)):
            if not str(record.get("type")).startswith(_WITHOUT_NEW_CALLS):
                self.source.unknown("line", record.get("type"), record)
            return False
        if self._is_copy(record):
            return False
        thread = self._thread(record)
        if is_retried or record.get("isApiErrorMessage"):
            thread.transcript.failed_reply(record.get("timestamp"), _error_in(record))
            return True
        message = record["message"]
        if record["type"] == "assistant":
            return self._take_reply(thread, record, message)
        if results := _results_in(message):
            return sum(self._take_result(thread, block) for block in results) > 0
        if not _is_a_person(record):
            return False
        thread.transcript.user_turn(record.get("timestamp"))
        return True

    def _take_reply(self, thread: _Thread, record: Record, message: Record) -> bool:
        transcript = thread.transcript
        uses = [block for block in objects(message["content"]) if block.get("type") in CALL_BLOCKS]
        if message.get("model") == _NO_MODEL and not uses:
            if record.get("error"):  # how `stream-json` marks a failed request
                transcript.failed_reply(record.get("timestamp"), _error_in(record))
            return bool(record.get("error"))
        if message.get("id") is None or message["id"] != thread.message_id:
            transcript.reply(record.get("timestamp"), message.get("model"))
            thread.message_id, thread.usage = message.get("id"), Usage()
        transcript.say(message["content"])
        more = Usage.of(message.get("usage"), record.get("costUSD")).since(thread.usage)
        transcript.spend(more)
        thread.usage += more
        for use in uses:
            if not transcript.awaits(use.get("id")):
                transcript.call(use.get("name"), use.get("input"), use.get("id"))
                self._called[use.get("id")] = None
            if early := thread.early.pop(use.get("id"), None):
                take_result(transcript, early)
        for block in _results_in(message):  # of tools that the provider ran
            self._take_result(thread, block)
        return True

    def _take_result(self, thread: _Thread, block: Record) -> bool:
        """A quick tool's result can be written before its call, and then waits for it."""
        call_id = block.get("tool_use_id")
        if call_id is None or call_id in self._called or len(thread.early) >= MAX_WAITING:
            return take_result(thread.transcript, block)
        thread.early[call_id] = block
        return True

    def _is_copy(self, record: Record) -> bool:
        """A resumed or compacted session can write its earlier lines again."""
        if "uuid" not in record:
            return False
        content = fields(record.get("message")).get("content")
        key = digest(record["uuid"], record.get("sessionId"), content)
        known = key in self._seen
        self._seen[key] = None
        return known

    def _thread(self, record: Record) -> _Thread:
        session = str(record.get("sessionId") or record.get("session_id") or self.source.name)
        subagent = record.get("parent_tool_use_id")
        if record.get("isSidechain"):
            subagent = record.get("agentId") or "sidechain"
        if (session, subagent) not in self._threads:
            name, parent = (f"{session}/{subagent}", session) if subagent else (session, None)
            self._threads[session, subagent] = _Thread(
                Transcript(self, name, "claude-code", parent)
            )
            if len(self._threads) > _OPEN_THREADS:  # files were joined; the oldest is over
                self._threads.pop(next(iter(self._threads))).flush()
        return self._threads[session, subagent]

    def finish(self) -> None:
        for thread in self._threads.values():
            thread.flush()


def take_result(transcript: Transcript, block: Record) -> bool:
    """An Anthropic `tool_result` block."""
    status = "error" if block.get("is_error") else "ok"
    return transcript.result(text_of(block.get("content", "")), status, block.get("tool_use_id"))


def _results_in(message: Record) -> list[Record]:
    blocks = objects(message["content"])
    return [block for block in blocks if str(block.get("type")).endswith("tool_result")]


def _queued_prompt(record: Record) -> Record | None:
    """What is typed while the model works reaches it as an attachment, and not as a user's line."""
    queued = fields(record.get("attachment"))
    if queued.get("type") != "queued_command" or queued.get("commandMode", "prompt") != "prompt":
        return None
    return record | queued | {"type": "user", "message": {"content": queued.get("prompt", "")}}


def _error_in(record: Record) -> object:
    error = fields(record.get("error"))
    shown = text_of(fields(record.get("message")).get("content")) or error.get("formatted")
    return shown or {key: value for key, value in error.items() if key != "headers"}


def _is_a_person(record: Record) -> bool:
    if any(record.get(flag) for flag in ("isMeta", "isCompactSummary", "isSidechain")):
        return False
    if record.get("parent_tool_use_id") or record.get("promptSource") == "system":
        return False
    if fields(record.get("origin")).get("kind") not in _PEOPLE:
        return False
    return not all(map(is_notice, texts_of(record["message"]["content"])))


def is_notice(prompt: str) -> bool:
    """Whether Claude Code or another agent wrote this in the user's place.

    >>> is_notice("<task-notification><status>failed</status></task-notification>")
    True
    >>> is_notice("<system-reminder>Plan mode is on.</system-reminder> Why did it fail?")
    False
    """
    rest = _REMINDERS.sub("", prompt, count=1)
    return rest.startswith(_NOTICES) or (not rest and bool(prompt.strip()))


FORMAT = Format("claude-code", _recognises, _ClaudeCode.read, _resembles)

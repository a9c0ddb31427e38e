"""Codex: `~/.codex/sessions/Y/M/D/rollout-*.jsonl`."""

import re
from functools import cached_property
from typing import Any

from .content import arguments, fields, status_of, text_of, texts_of
from .replies import Usage
from .source import Format, Record, Source
from .transcript import Parser, Status, Transcript

_LINES = ("session_meta", "response_item", "event_msg", "turn_context")
_HEADER = re.compile(
    r"(?:(?:Chunk ID:|Wall time:|Exit code:|Process (?:exited|running) with"
    r"|Original token count:|Total output lines:).*\n?)+"
)
_FRESH_EACH_TIME = re.compile(r"^(?:Chunk ID|Wall time|Original token count)\b.*\n", re.MULTILINE)
_EXIT_CODE = re.compile(r"(?:Exit code:|Process exited with code) (-?\d{1,9})")
_FAILED = re.compile(r"(?:[\w ]{1,30} failed\b|failed (?:to|in)\b|unsupported call|aborted\b)")
_NOT_A_PERSON = re.compile(r"\s*(?:<[a-z]+[_ ][\w ]+>|<skill>|# AGENTS\.md instructions|Warning: )")


def _recognises(record: Record) -> bool:
    if "payload" in record:
        return record.get("type") in _LINES
    return "record_type" in record or {"id", "timestamp", "instructions"} <= record.keys()


class _Codex(Parser):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._meta: Record = {}
        self._model: object = None
        self._total = Usage()
        self._replying = False  # whether the model's next item belongs to the same reply
        self._awaits_usage = False  # of the latest reply, which may come after its calls' results
        self._has_called = False  # in the latest reply
        self._replied_at: object = None
        self._has_replied = False

    @cached_property
    def _transcript(self) -> Transcript:
        spawn = fields(fields(fields(self._meta.get("source")).get("subagent")).get("thread_spawn"))
        return Transcript(self, self._meta.get("id"), "codex", spawn.get("parent_thread_id"))

    def take(self, record: Record) -> bool:
        kind, payload = record.get("type"), fields(record.get("payload"))
        if kind == "session_meta" or "instructions" in record:
            self._start(payload or record)
            return True
        if kind == "turn_context":
            self._model = payload.get("model") or self._model
            return "model" in payload
        if kind == "event_msg":
            return self._take_notice(payload, record.get("timestamp"))
        if kind == "response_item" or "payload" not in record:  # early rollouts are bare items
            return self._take_item(payload or record, record.get("timestamp"))
        return False

    def _start(self, meta: Record) -> None:
        if self._meta and not (self._has_replied and meta.get("id") != self._meta.get("id")):
            return  # a fork repeats its parent's header below its own
        if self._meta:
            self.finish()
            del self._transcript
        self._meta, self._total = meta, Usage()
        self._replying = self._awaits_usage = self._has_replied = False

    def _take_item(self, item: Record, time: object) -> bool:
        kind, role = str(item.get("type")), item.get("role")
        if kind.endswith("_output"):
            self._replying = False
            return take_output(self._transcript, item)
        if role == "user":
            self._replying = False
            if all(map(_NOT_A_PERSON.match, texts_of(item.get("content")))):
                return False
            self._transcript.user_turn(time)
        elif kind.endswith("_call"):
            self._take_call(item, time)
        elif kind == "reasoning" or role == "assistant":
            self._join_reply(time)
            say_item(self._transcript, item)
        else:
            return kind == "message"
        return True

    def _take_call(self, item: Record, time: object) -> None:
        self._join_reply(time)
        if not self._has_called and time != self._replied_at:
            self._transcript.begin_calls(time)
        self._transcript.call(*call_of(item))
        self._has_called, self._replied_at = "call_id" in item, time
        if not self._has_called:  # the provider ran it, as it does a web search, and goes on
            self._transcript.result(None, "error" if item.get("status") == "failed" else None)

    def _join_reply(self, time: object) -> None:
        if not self._replying:
            self._transcript.reply(time, self._model, self._meta.get("model_provider"))
            self._replying = self._awaits_usage = self._has_replied = True
            self._has_called, self._replied_at = False, time

    def _take_notice(self, payload: Record, time: object) -> bool:
        """All but usage and errors repeat the response items."""
        kind = payload.get("type")
        if kind in ("error", "stream_error"):
            self._transcript.failed_reply(time, payload.get("message"), self._model)
            self._replying = self._awaits_usage = False
            return True
        if kind in ("task_complete", "turn_aborted"):
            self._replying = False
        return kind == "token_count" and self._take_usage(fields(payload.get("info")), time)

    def _take_usage(self, info: Record, time: object) -> bool:
        """The running total is the one to trust: the last reply's count is often sent twice."""
        total = Usage.of(info.get("total_token_usage"))
        if total in (Usage(), self._total):
            return False
        last = Usage.of(info.get("last_token_usage"))
        self._replying = False
        if not self._awaits_usage:  # an empty reply, or one whose items are written after its usage
            self._join_reply(time)
        self._transcript.spend(total.since(self._total) if last == Usage() else last)
        self._total, self._awaits_usage = total, False
        return True

    def finish(self) -> None:
        self._transcript.flush()


def call_of(item: Record) -> tuple[object, Any, object]:
    """The tool, arguments and id of a call in the form of OpenAI's Responses API."""
    tool = item.get("name") or item["type"].removesuffix("_call")
    args = arguments(item["arguments"]) if "arguments" in item else item.get("input")
    return tool, item.get("action") if args is None else args, item.get("call_id")


def say_item(transcript: Transcript, item: Record) -> None:
    """The text of a message or of a reasoning item."""
    if item.get("type") == "reasoning":
        transcript.say(None, item.get("content") or item.get("summary"))
    else:
        transcript.say(item.get("content"), item.get("reasoning_content") or item.get("reasoning"))
        transcript.say(item.get("refusal"))


def take_output(transcript: Transcript, item: Record) -> bool:
    return transcript.result(
        *_unwrapped(item.get("output", item.get("tools"))), item.get("call_id")
    )


def _unwrapped(output: Any) -> tuple[Any, Status]:
    r"""The output without what differs on every run of a command, and whether it failed.

    >>> _unwrapped("Chunk ID: 4765f6\nWall time: 0.2 seconds\nExit code: 1\nOutput:\nNo such file")
    ('Exit code: 1\nOutput:\nNo such file', 'error')
    """
    output = text_of(output)
    envelope = fields(arguments(output) if str(output)[:1] == "{" else None)
    if "output" in envelope and "metadata" in envelope:
        return envelope["output"], status_of(fields(envelope["metadata"]).get("exit_code"))
    if type(output) is not str:
        return output, "error" if envelope.get("success") is False else None
    if header := _HEADER.match(output):
        code = _EXIT_CODE.search(header[0])
        status = status_of(abs(int(code[1]))) if code else None
        return _FRESH_EACH_TIME.sub("", header[0]) + output[header.end() :], status
    return output, "error" if _FAILED.match(output) else None


FORMAT = Format("codex", _recognises, _Codex.read)

"""Codex: `~/.codex/sessions/Y/M/D/rollout-*.jsonl`."""

import re
from functools import cached_property
from typing import Any

from .content import amount, arguments, fields, status_of, text_of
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
        self._replying = False
        self._total_tokens = 0.0

    @cached_property
    def _transcript(self) -> Transcript:
        spawn = fields(fields(fields(self._meta.get("source")).get("subagent")).get("thread_spawn"))
        return Transcript(self, self._meta.get("id"), "codex", spawn.get("parent_thread_id"))

    def take(self, record: Record) -> bool:
        kind, payload = record.get("type"), fields(record.get("payload"))
        if kind == "session_meta" or "instructions" in record:
            self._start(payload or record)
            return True
        if kind == "event_msg":  # all but token counts repeat the response items
            return payload.get("type") == "token_count" and self._take_usage(payload)
        if kind == "response_item" or "payload" not in record:  # early rollouts are bare items
            return self._take_item(payload or record, record.get("timestamp"))
        return False

    def _start(self, meta: Record) -> None:
        if self._meta and not (self._transcript.calls and meta.get("id") != self._meta.get("id")):
            return  # a fork repeats its parent's header below its own
        if self._meta:
            self.finish()
            del self._transcript
        self._meta, self._replying, self._total_tokens = meta, False, 0

    def _take_item(self, item: Record, time: object) -> bool:
        kind = str(item.get("type"))
        if kind.endswith("_output"):
            self._replying = False
            return take_output(self._transcript, item)
        if kind.endswith("_call"):
            if not self._replying:
                self._transcript.reply(time)
            self._transcript.call(*call_of(item))
            self._replying = "call_id" in item
            if not self._replying:  # the provider ran it, as it does a web search
                self._transcript.result(None, "error" if item.get("status") == "failed" else None)
            return True
        if item.get("role") == "user":
            self._replying = False
            if _NOT_A_PERSON.match(str(text_of(item.get("content")))):
                return False
            self._transcript.user_turn(time)
        elif kind == "reasoning" and not self._replying:
            self._transcript.reply()
        return kind in ("message", "reasoning")

    def _take_usage(self, payload: Record) -> bool:
        """The running total is the one to trust: the last reply's count is often sent twice."""
        info = fields(payload.get("info"))
        total = amount(fields(info.get("total_token_usage")).get("total_tokens"))
        if total in (0, self._total_tokens):
            return False
        last = fields(info.get("last_token_usage")).get("total_tokens")
        self._transcript.spend(last or total - self._total_tokens)
        self._total_tokens = total
        return True

    def finish(self) -> None:
        self._transcript.flush()


def call_of(item: Record) -> tuple[object, Any, object]:
    """The tool, arguments and id of a call in the form of OpenAI's Responses API."""
    tool = item.get("name") or item["type"].removesuffix("_call")
    args = arguments(item["arguments"]) if "arguments" in item else item.get("input")
    return tool, item.get("action") if args is None else args, item.get("call_id")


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

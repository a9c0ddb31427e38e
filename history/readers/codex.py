"""Codex: `~/.codex/sessions/Y/M/D/rollout-*.jsonl`."""

import re
from functools import cached_property

from .api_responses import call_of, item_message
from .codex_code_mode import CodeMode
from .codex_executions import Execution
from .content import fields, objects, texts_of
from .parser import Parser
from .replies import Usage
from .source import Format, Record, Source
from .transcript import Transcript

_LINES = ("session_meta", "response_item", "event_msg", "turn_context")
_WITHOUT_NEW_CALLS = ("compacted", "world_state", "additional_tools", "agent_message")
_NOT_A_PERSON = re.compile(
    r"\s*(?:<[a-z]+(?:[_ ][\w ]+|_\w+ [^>]+)>|<skill>|# AGENTS\.md instructions|Warning: )"
)


def _recognises(record: Record) -> bool:
    if "payload" in record:
        return record.get("type") in _LINES
    return "record_type" in record or {"id", "timestamp", "instructions"} <= record.keys()


class _Codex(Parser):
    leaves_out_calls = True  # those that a subagent's file copies from its parent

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
        spawn = fields(fields(self._subagent).get("thread_spawn"))
        parent = spawn.get("parent_thread_id") or self._meta.get("parent_thread_id")
        return Transcript(self, self._meta.get("id"), "codex", parent)

    @cached_property
    def _code_mode(self) -> CodeMode:
        return CodeMode(self._transcript)

    @property
    def _subagent(self) -> object:
        return fields(self._meta.get("source")).get("subagent")

    def take(self, record: Record) -> bool:
        kind, payload = record.get("type"), fields(record.get("payload"))
        if kind == "session_meta" or "instructions" in record:
            self._start(payload or record)
            return True
        if kind == "turn_context":
            self._model = payload.get("model") or self._model
            return "model" in payload
        if record.get("ordinal", 0) < (self._meta.get("subagent_history_start_ordinal") or 0):
            return False  # a subagent's file begins with a copy of its parent's history
        if kind == "event_msg":
            return self._take_notice(payload, record.get("timestamp"))
        if kind == "response_item" or "payload" not in record:  # early rollouts are bare items
            return self._take_item(payload or record, record.get("timestamp"))
        return self._pass_over("line", kind, payload)

    def _pass_over(self, noun: str, kind: object, value: Record) -> bool:
        if kind not in _WITHOUT_NEW_CALLS:
            self.source.unknown(noun, kind, value)
        return False

    def _start(self, meta: Record) -> None:
        if self._meta and not (self._has_replied and meta.get("id") != self._meta.get("id")):
            return  # a fork repeats its parent's header below its own
        if self._meta:
            self.finish()
            del self._transcript, self._code_mode
        self._meta, self._total = meta, Usage()
        self._replying = self._awaits_usage = self._has_replied = False

    def _take_item(self, item: Record, time: object) -> bool:
        kind, role = str(item.get("type")), item.get("role")
        if kind.endswith("_output"):
            self._replying = False
            return self._take_output(item)
        if role == "user":
            self._replying = False
            if self._subagent or not _is_a_person(item):
                return False
            self._code_mode.flush()
            self._transcript.user_turn(time)
        elif kind.endswith("_call"):
            self._take_call(item, time)
        elif kind == "reasoning" or role == "assistant":
            self._join_reply(time)
            self._transcript.say(item_message(item).text)
        else:
            return kind == "message" or self._pass_over("item", kind, item)
        return True

    def _take_call(self, item: Record, time: object) -> None:
        self._join_reply(time)
        if not self._has_called and time != self._replied_at:
            self._transcript.begin_calls(time)
        if not (self._code_mode.take_script(item) or self._code_mode.take_wait(item)):
            self._transcript.call(*call_of(item)[:2], item.get("call_id"))
        self._has_called, self._replied_at = "call_id" in item, time
        if not self._has_called:  # the provider ran it, as it does a web search, and goes on
            self._transcript.result(None, "error" if item.get("status") == "failed" else None)

    def _take_output(self, item: Record) -> bool:
        call_id, output = item.get("call_id"), item.get("output", item.get("tools"))
        return self._code_mode.take_output(call_id, output, is_note=item.get("name") == "exec")

    def _join_reply(self, time: object) -> None:
        if not self._replying:
            self._code_mode.flush()
            self._transcript.reply(time, self._model, self._meta.get("model_provider"))
            self._replying = self._awaits_usage = self._has_replied = True
            self._has_called, self._replied_at = False, time

    def _take_notice(self, payload: Record, time: object) -> bool:
        """All but usage, errors and what a script ran repeat the response items."""
        kind = payload.get("type")
        if execution := Execution.of(payload):
            return self._code_mode.take_execution(execution)
        if kind in ("error", "stream_error"):
            self._code_mode.flush()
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
        self._code_mode.flush()
        self._transcript.flush()


def _is_a_person(message: Record) -> bool:
    """Newer versions say where each block came from. In older ones its first words tell."""
    about = fields(message.get("internal_chat_message_metadata_passthrough"))
    origins = [
        fields(each.get("provenance")) for each in objects(about.get("content_item_metadata"))
    ]
    if origins and all(origin.get("type") in ("harness", "tool") for origin in origins):
        return False
    return not all(map(_NOT_A_PERSON.match, texts_of(message.get("content"))))


FORMAT = Format("codex", _recognises, _Codex.read)

"""What `codex exec --json` prints. It has no times or patches, and usage only as a prompt ends."""

from functools import cached_property
from typing import Any

from .codex_executions import mcp_execution
from .codex_output import Result, command_result
from .content import fields
from .parser import Parser
from .replies import Usage
from .source import Format, Record, Source
from .transcript import Transcript


class _CodexStream(Parser):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._thread: object = None
        self._has_replied = False  # to the present prompt

    @cached_property
    def _transcript(self) -> Transcript:
        return Transcript(self, self._thread, "codex")

    def take(self, record: Record) -> bool:
        kind = record.get("type")
        if kind == "item.completed":
            return self._take_item(fields(record.get("item")))
        if kind == "thread.started":
            if self._thread not in (None, record.get("thread_id")):  # files were joined
                self.finish()
                del self._transcript
            self._thread = record.get("thread_id")
        elif kind == "turn.started":
            self._transcript.user_turn()
            self._has_replied = False
        elif kind == "turn.completed":
            if not self._has_replied:
                self._transcript.reply()
            self._transcript.spend(Usage.of(record.get("usage")))
        elif kind == "error":
            self._transcript.failed_reply(None, record.get("message"))
        else:
            if kind not in ("item.started", "item.updated"):
                self.source.unknown("line", kind, record)
            return False
        return True

    def _take_item(self, item: Record) -> bool:
        kind = item.get("type", item.get("item_type"))
        if kind in ("agent_message", "assistant_message"):
            self._transcript.reply()
            self._transcript.say(item.get("text"))
            self._has_replied = True
            return True
        if call := _call_in(kind, item):
            tool, args, (output, status) = call
            failed = item.get("status") in ("failed", "declined")
            self._transcript.call(tool, args, item.get("id"))
            return self._transcript.result(output, "error" if failed else status, item.get("id"))
        self.source.unknown("item", kind, item)
        return False

    def finish(self) -> None:
        self._transcript.flush()


def _call_in(kind: object, item: Record) -> tuple[object, Any, Result] | None:
    match kind:
        case "command_execution":
            result = command_result(item.get("aggregated_output"), item)
            return "exec_command", {"cmd": item.get("command")}, result
        case "mcp_tool_call":
            execution = mcp_execution(item)
            return execution.tool, execution.args, execution.result
        case "file_change":  # by their paths alone, different patches would seem the same
            return "apply_patch", None, (None, "ok")
        case "web_search":
            return kind, {"query": item.get("query")}, (None, None)
        case "collab_tool_call":
            args = {name: item.get(name) for name in ("prompt", "receiver_thread_ids")}
            return item.get("tool"), args, (item.get("agents_states"), None)
        case _:
            return None


FORMAT = Format("codex", lambda record: record.get("type") == "thread.started", _CodexStream.read)

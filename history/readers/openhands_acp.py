"""OpenHands' `ACPToolCallEvent`: the calls of another agent, such as Claude Code, that it runs."""

import re
from typing import Any

from cachetools import FIFOCache

from .content import REMEMBERED, Status, fields, objects, status_of, text_of
from .source import Record
from .transcript import MAX_WAITING, Transcript

_ENDED = ("completed", "failed")
_MCP_TOOL = re.compile(r"mcp[_.][\w.-]+")
_FRESH_EACH_TIME = ("call_id", "turn_id", "process_id", "started_at_ms")  # Codex adds these
_OUTPUTS = ("aggregated_output", "formatted_output", "output")


class AcpCalls:
    """Each change of a call is an event. Only the last is sure to have its arguments."""

    def __init__(self) -> None:
        self._open: dict[object, Record] = {}
        self._ended = FIFOCache[object, None](REMEMBERED)

    def take(self, transcript: Transcript, event: Record) -> None:
        call_id = event["tool_call_id"]
        has_ended = event.get("status") in _ENDED or event.get("is_error")
        if has_ended and call_id in self._ended:
            return
        self._ended.pop(call_id, None)  # the id is in use again
        earlier = self._open.get(call_id, event)
        news = {name: value for name, value in event.items() if value is not None}
        self._open[call_id] = earlier | news | {"timestamp": earlier.get("timestamp")}
        if has_ended:
            self._ended[call_id] = None
            transcript.result(*_result_of(self._pass_on(transcript, call_id)), call_id)
        elif len(self._open) > MAX_WAITING:
            self.flush(transcript)

    def flush(self, transcript: Transcript) -> None:
        """Calls that never ended take their places, with no result."""
        for call_id in list(self._open):
            self._pass_on(transcript, call_id)

    def _pass_on(self, transcript: Transcript, call_id: object) -> Record:
        call = self._open.pop(call_id)
        transcript.begin_calls(call["timestamp"])
        transcript.call(_tool_of(call), _arguments_of(call), call_id)
        return call


def _tool_of(call: Record) -> object:
    """The protocol has no name for a tool, but a kind, and a title that often holds arguments."""
    kind, title = call.get("tool_kind"), str(call.get("title") or "other")
    return title if kind in (None, "other") or _MCP_TOOL.fullmatch(title) else kind


def _arguments_of(call: Record) -> Any:
    if given := call.get("raw_input"):
        return {k: v for k, v in fields(given).items() if k not in _FRESH_EACH_TIME} or given
    diffs = [block for block in objects(call.get("content")) if block.get("type") == "diff"]
    name = "command" if call.get("tool_kind") == "execute" else "target"
    return {name: call.get("title")} | ({"diffs": diffs} if diffs else {})


def _result_of(call: Record) -> tuple[Any, Status]:
    raw = call.get("raw_output")
    details = fields(raw)
    output = next((details[name] for name in _OUTPUTS if name in details), raw)
    if output is None:
        blocks = (fields(each.get("content", each)) for each in objects(call.get("content")))
        output = [
            block for block in blocks if block.get("type") not in ("diff", "terminal")
        ] or None
    failed = call.get("is_error") or call.get("status") == "failed"
    return text_of(output), "error" if failed else status_of(details.get("exit_code")) or "ok"

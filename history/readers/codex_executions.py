"""Codex's own records of the tools that it ran, beside what it told the model."""

from dataclasses import dataclass
from typing import Any

from .codex_output import Result, command_result
from .content import Status, fields, text_of
from .source import Record

_SHELL = "exec_command"


@dataclass
class Execution:
    """One run of a tool, whether a script called it or the model."""

    call_id: object
    tool: str
    args: Any
    result: Result

    @classmethod
    def of(cls, notice: Record) -> "Execution | None":
        """Older versions write a notice of each kind, and newer ones an item inside a notice."""
        item = fields(notice.get("item")) if notice.get("type") == "item_completed" else notice
        kind, call_id = item.get("type"), item.get("call_id", item.get("id"))
        if kind in ("CommandExecution", "exec_command_end") and item.get("exit_code") is not None:
            result = command_result(item.get("aggregated_output") or "", item)
            return cls(call_id, _SHELL, {"cmd": item["command"][-1]}, result)
        if kind in ("FileChange", "patch_apply_end"):
            output = item.get("stderr") or item.get("stdout")
            return cls(call_id, "apply_patch", None, (output, _status(item)))
        return mcp_execution(item) if kind in ("McpToolCall", "mcp_tool_call_end") else None

    def is_of(self, tool: str, args: Any) -> bool:
        if tool == _SHELL:
            return self.args == {"cmd": fields(args).get("cmd")}
        return tool == self.tool and self.args in (None, args)


def mcp_execution(item: Record) -> Execution:
    call = fields(item.get("invocation")) or item
    tool = f"mcp__{call.get('server')}__{call.get('tool')}".replace("-", "_")
    result = fields(item.get("result"))
    result = fields(result.get("Ok", result))
    error = item.get("error") or result.get("Err")
    output = error or text_of(result.get("content")) or result.get("structuredContent")
    status = "error" if error or result.get("isError") else _status(item)
    call_id = item.get("call_id", item.get("id"))
    return Execution(call_id, tool, call.get("arguments"), (output, status))


def _status(item: Record) -> Status:
    failed = item.get("status") in ("failed", "declined") or item.get("success") is False
    return "error" if failed else "ok"

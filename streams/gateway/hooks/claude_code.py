"""Claude Code.

Denying a call does not end the run, and `continue: false` alone lets the tool run first. A stop
therefore needs both.
"""

from typing import Any

from ....schemas.decisions import Decision
from .dialect import TIMEOUT_SECONDS, Answer, Dialect, HookCall, deny, end_run


class ClaudeCodeDialect(Dialect):
    name = "claude-code"
    settings_file = "~/.claude/settings.json, or .claude/settings.json in a project"
    hook_kinds = {
        "UserPromptSubmit": "prompt",
        "PreToolUse": "before_call",
        "PostToolUse": "after_call",
        "PostToolUseFailure": "after_call",
        "PostToolBatch": "after_batch",  # the only one to report calls that were denied by others
        "Stop": "reply",  # the model's last; another hook may then make it go on
        "SessionEnd": "end",
    }
    takes_context_at = ("before_call", "after_call")

    def result(self, call: HookCall) -> tuple[Any, bool | None]:
        if call.error is not None:
            return call.error, True
        match call.tool_response:
            case {"stdout": str(out), "stderr": str(err)}:
                return "\n".join(filter(None, (out, err))), False
            case {"type": "text", "file": {"content": str(content)}}:
                return content, False
            case _:
                return call.tool_response, False

    def halt(self, hook: str, stop: Decision) -> Answer | None:
        if hook == "PreToolUse":
            return deny(hook, stop) | end_run(stop)
        return end_run(stop) if hook in ("PostToolBatch", "Stop") else None

    def handler(self, url: str, with_token: bool) -> dict[str, Any]:
        handler: dict[str, Any] = {"type": "http", "url": url, "timeout": TIMEOUT_SECONDS}
        if with_token:
            handler["headers"] = {"Authorization": "Bearer $LOOPWARDEN_TOKEN"}
            handler["allowedEnvVars"] = ["LOOPWARDEN_TOKEN"]
        return handler

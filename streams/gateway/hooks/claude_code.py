"""Claude Code.

Denying a call does not end the run, and `continue: false` alone lets the tool run first. A stop
therefore needs both. A call that it rejects, such as an edit whose text is not in the file, shows
only in the hook after its batch.
"""

from typing import Any

from ....history.readers.claude_code import is_notice
from ....history.readers.content import text_of
from ....schemas.decisions import Decision
from .dialect import TIMEOUT_SECONDS, Answer, Dialect, context, deny, end_run
from .payload import HookCall, HookKind, Payload
from .reporter import Fields, Reporter

_BY_A_PERSON = (None, "user", "sdk")  # a prompt's `source`, which not every release sends


class _ClaudeCodeReporter(Reporter):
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

    def batch_result(self, call: HookCall) -> tuple[Any, bool | None]:
        is_rejected = str(text_of(call.tool_response)).startswith("<tool_use_error>")
        return call.tool_response, is_rejected or None

    def is_a_person(self, prompt: Payload) -> bool:
        return prompt.source in _BY_A_PERSON and not is_notice(str(prompt.prompt))

    def _before_call(self, payload: Payload) -> list[Fields]:
        return []  # whatever becomes of the call, its batch reports it


class ClaudeCodeDialect(Dialect):
    name = "claude-code"
    settings_file = "~/.claude/settings.json, or .claude/settings.json in a project"
    hook_kinds = {
        "UserPromptSubmit": "prompt",
        "PreToolUse": "before_call",
        "PostToolUse": "after_call",
        "PostToolUseFailure": "after_call",
        "PostToolBatch": "after_batch",
        "Stop": "last_reply",  # another hook may then make it go on
        "SessionEnd": "end",
    }
    takes_context_at = ("before_call", "after_call", "after_batch")
    reporter = _ClaudeCodeReporter

    def halt(self, hook: str, stop: Decision) -> Answer | None:
        if hook == "PreToolUse":
            return deny(hook, stop) | end_run(stop)
        if hook == "PostToolBatch":
            return context(hook, stop) | end_run(stop)
        return end_run(stop) if hook == "Stop" else None

    def handler(self, kind: HookKind, url: str, with_token: bool) -> dict[str, Any]:
        handler: dict[str, Any] = {"type": "http", "url": url, "timeout": TIMEOUT_SECONDS}
        if with_token:
            handler["headers"] = {"Authorization": "Bearer $LOOPWARDEN_TOKEN"}
            handler["allowedEnvVars"] = ["LOOPWARDEN_TOKEN"]
        return handler

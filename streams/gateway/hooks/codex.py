"""Codex.

No answer ends a run, and one with `continue: false` is ignored as a whole, its denial too. A stop
therefore denies every further call. A rejected patch and an MCP error get no hook after them.
"""

from typing import Any

from ....schemas.decisions import Decision
from .attempts import Concurrency
from .dialect import TIMEOUT_SECONDS, Answer, Dialect, curl, deny
from .payload import HookCall, HookKind, Payload
from .reporter import Fields, Reporter


class _CodexReporter(Reporter):
    def result(self, call: HookCall) -> tuple[Any, bool | None]:
        return call.tool_response, None  # it sends no exit code

    def events(self, kind: HookKind, payload: Payload, halted: bool, now: float) -> list[Fields]:
        if payload.review_only:
            return []
        if command_id := payload.parent_tool_use_id:  # the patch is reported in its place
            self._attempts.finish(lambda each: each.call_id == command_id)
        return super().events(kind, payload, halted, now)

    def _concurrency(self, payload: Payload) -> Concurrency:
        if payload.tool_name == "Bash":
            return "detached"  # a slow command gets its hook only if the model polls it to its end
        is_a_patch = payload.tool_name == "apply_patch" and not payload.parent_tool_use_id
        return "alone" if is_a_patch else "parallel"


class CodexDialect(Dialect):
    name = "codex"
    settings_file = "~/.codex/hooks.json, or .codex/hooks.json in a project"
    setup_note = "Then approve the hooks with /hooks: Codex silently skips them until you do."
    hook_kinds = {
        "UserPromptSubmit": "prompt",
        "PreToolUse": "before_call",
        "PostToolUse": "after_call",
        "Stop": "last_reply",
        "SubagentStop": "last_reply",
        "SessionEnd": "end",
    }
    takes_context_at = ("before_call", "after_call")
    reporter = _CodexReporter

    def halt(self, hook: str, stop: Decision) -> Answer | None:
        return deny(hook, stop) if hook == "PreToolUse" else None

    def handler(self, kind: HookKind, url: str, with_token: bool) -> dict[str, Any]:
        command = curl(url, with_token, kind)
        return {"type": "command", "command": command, "timeout": TIMEOUT_SECONDS + 1}

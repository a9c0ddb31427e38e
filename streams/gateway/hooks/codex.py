"""Codex.

No answer ends a run, and one with `continue: false` is ignored as a whole, its denial too. A stop
therefore denies every further call.
"""

from typing import Any

from ....schemas.decisions import Decision
from .dialect import TIMEOUT_SECONDS, Answer, Dialect, HookCall, curl, deny


class CodexDialect(Dialect):
    name = "codex"
    settings_file = "~/.codex/hooks.json, or .codex/hooks.json in a project"
    setup_note = "Then approve the hooks with /hooks: Codex silently skips them until you do."
    hook_kinds = {
        "UserPromptSubmit": "prompt",
        "PreToolUse": "before_call",
        "PostToolUse": "after_call",
        "Stop": "reply",
    }
    takes_context_at = ("before_call", "after_call")

    def result(self, call: HookCall) -> tuple[Any, bool | None]:
        return call.tool_response, None  # it sends no exit code

    def halt(self, hook: str, stop: Decision) -> Answer | None:
        return deny(hook, stop) if hook == "PreToolUse" else None

    def handler(self, url: str, with_token: bool) -> dict[str, Any]:
        return {"type": "command", "command": curl(url, with_token), "timeout": TIMEOUT_SECONDS + 1}

"""Gemini CLI.

`continue: false` ends the run at any hook. Context added before a tool is dropped, and a call that
is denied or invalid gets no hook after it, so a warning about those goes into the next request.
"""

from typing import Any

from ....history.readers.content import fields, objects
from ....schemas.decisions import Decision
from .dialect import TIMEOUT_SECONDS, Answer, Dialect, curl, end_run, explained
from .gemini_reporter import GeminiReporter
from .payload import HookKind, Payload

# AfterModel runs for every chunk of a reply, and holds it up. Only the last is sent.
_LAST_CHUNK_ONLY = """chunk=$(grep -aF '"finishReason":') || exit 0; printf %s "$chunk" | """


class GeminiDialect(Dialect):
    name = "gemini"
    settings_file = "~/.gemini/settings.json, or .gemini/settings.json in a project"
    hook_kinds = {
        "BeforeAgent": "prompt",
        "BeforeModel": "before_model",
        "AfterModel": "after_model",
        "BeforeTool": "before_call",
        "AfterTool": "after_call",
        "SessionEnd": "end",
    }
    takes_context_at = ("after_call",)
    reporter = GeminiReporter

    def halt(self, hook: str, stop: Decision) -> Answer | None:
        return end_run(stop) if hook in ("BeforeModel", "BeforeTool", "AfterTool") else None

    def tell_model(self, payload: Payload, decision: Decision, is_retry: bool) -> Answer | None:
        hook = payload.hook_event_name
        if is_retry:  # with no BeforeModel hook, a denial's reason is all that the model would see
            return {"decision": "deny", "reason": explained(decision)}
        if hook == "BeforeModel" and (said := objects(fields(payload.llm_request).get("messages"))):
            request = {"messages": [*said, {"role": "user", "content": explained(decision)}]}
            return {"hookSpecificOutput": {"hookEventName": hook, "llm_request": request}}
        return super().tell_model(payload, decision, is_retry)

    def handler(self, kind: HookKind, url: str, with_token: bool) -> dict[str, Any]:
        command = (_LAST_CHUNK_ONLY if kind == "after_model" else "") + curl(url, with_token, kind)
        milliseconds = (TIMEOUT_SECONDS + 1) * 1000
        return {"type": "command", "command": command, "timeout": milliseconds}

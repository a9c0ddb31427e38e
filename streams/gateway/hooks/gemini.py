"""Gemini CLI.

`continue: false` ends the run before or after a tool. Context added before a tool is dropped, so
a warning waits for the tool to finish.
"""

import re
from typing import Any

from ....schemas.decisions import Decision
from .dialect import TIMEOUT_SECONDS, Answer, Dialect, HookCall, curl, end_run

_WRAPPING = re.compile(r"^(?:</?untrusted_context>|Process Group PGID: .*)$\n?", re.MULTILINE)
_FAILED = re.compile(r"^Exit Code: -?[1-9]\d*$", re.MULTILINE)


class GeminiDialect(Dialect):
    name = "gemini"
    settings_file = "~/.gemini/settings.json, or .gemini/settings.json in a project"
    hook_kinds = {
        "BeforeAgent": "prompt",
        "BeforeTool": "before_call",
        "AfterTool": "after_call",
        "SessionEnd": "end",
    }
    takes_context_at = ("after_call",)

    def result(self, call: HookCall) -> tuple[Any, bool | None]:
        response: Any = call.tool_response
        match call.tool_response:
            case {"llmContent": str(text)}:
                exited = call.tool_name == "run_shell_command" and _FAILED.search(text)
                return _WRAPPING.sub("", text).rstrip("\n"), bool(exited or response.get("error"))
            case {"llmContent": _}:
                return response["llmContent"], bool(response.get("error"))
            case _:
                return response, None

    def halt(self, hook: str, stop: Decision) -> Answer | None:
        return end_run(stop) if hook in ("BeforeTool", "AfterTool") else None

    def handler(self, url: str, with_token: bool) -> dict[str, Any]:
        milliseconds = (TIMEOUT_SECONDS + 1) * 1000
        return {"type": "command", "command": curl(url, with_token), "timeout": milliseconds}

"""What a CLI sends to a hook."""

from typing import Any, Literal

from msgspec import Struct

HookKind = Literal[
    "prompt",
    "before_model",
    "after_model",
    "before_call",
    "after_call",
    "after_batch",
    "last_reply",
    "end",
]


class HookCall(Struct, kw_only=True):
    tool_name: str = ""
    tool_input: Any = None
    tool_use_id: str | None = None
    tool_response: Any = None
    error: Any = None

    @property
    def args(self) -> Any:
        """Without a shell command's description, which the model words anew each time."""
        named: dict[str, Any] = self.tool_input
        if type(self.tool_input) is dict and "command" in named:
            return {name: value for name, value in named.items() if name != "description"}
        return named


class Payload(HookCall, kw_only=True):
    """Other fields are ignored. `prompt` and `llm_request` never leave the gateway for Kafka."""

    session_id: str
    hook_event_name: str
    agent_id: str | None = None  # of a subagent
    prompt: Any = None
    last_assistant_message: Any = None
    model: Any = None

    # Claude Code
    tool_calls: list[HookCall] = []
    source: Any = None  # of a prompt

    # Codex
    parent_tool_use_id: Any = None  # of a shell command that it runs as a patch instead
    review_only: Any = None  # the call is only shown to the hook, and will not run

    # Gemini CLI
    llm_request: Any = None
    llm_response: Any = None

    @property
    def own_session_id(self) -> str:
        return identity(self.session_id, self.agent_id)["session_id"]


def identity(session_id: str, agent_id: str | None) -> dict[str, str]:
    """A subagent has calls and loops of its own, so it is a session of its own."""
    if not agent_id:
        return {"session_id": session_id}
    return {"session_id": f"{session_id}/{agent_id}", "parent_session_id": session_id}

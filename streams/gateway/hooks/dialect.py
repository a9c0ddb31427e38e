"""What the hooks of all CLIs have in common, and the interface for what differs."""

import shlex
from abc import ABC, abstractmethod
from typing import Any, Literal

from msgspec import Struct

from ....schemas.decisions import Decision

Answer = dict[str, Any]
HookKind = Literal["prompt", "before_call", "after_call", "after_batch", "reply", "end"]

TIMEOUT_SECONDS = 2  # after this the CLI goes on without us
_MOST_TEXT = 4000  # Claude Code cuts at 10,000


class HookCall(Struct, kw_only=True):
    tool_name: str = ""
    tool_input: Any = None
    tool_use_id: str | None = None
    tool_response: Any = None
    error: Any = None


class Payload(HookCall, kw_only=True):
    """What a CLI sends. Other fields are ignored, the prompt among them."""

    session_id: str
    hook_event_name: str
    agent_id: str | None = None  # of a subagent
    tool_calls: list[HookCall] = []
    last_assistant_message: Any = None
    model: Any = None


class Dialect(ABC):
    name: str
    settings_file: str
    setup_note: str = ""
    hook_kinds: dict[str, HookKind]  # by the CLI's name for the hook
    takes_context_at: tuple[HookKind, ...]  # when added context reaches the model

    @abstractmethod
    def result(self, call: HookCall) -> tuple[Any, bool | None]:
        """The call's output without what changes every time, and whether it failed, if known."""

    @abstractmethod
    def halt(self, hook: str, stop: Decision) -> Answer | None:
        """What best stops the run at this hook, if anything does."""

    @abstractmethod
    def handler(self, url: str, with_token: bool) -> dict[str, Any]:
        """The entry of the CLI's settings that calls the gateway."""

    def settings(self, url: str, with_token: bool) -> dict[str, Any]:
        entry = [{"hooks": [self.handler(url, with_token)]}]
        return {"hooks": dict.fromkeys(self.hook_kinds, entry)}


def explained(decision: Decision) -> str:
    """For the model: what was seen, and what to do."""
    return f"Loopwarden: {decision.reason.rstrip('.')}. {decision.advice}"[:_MOST_TEXT].strip()


def context(hook: str, decision: Decision) -> Answer:
    return {"hookSpecificOutput": {"hookEventName": hook, "additionalContext": explained(decision)}}


def deny(hook: str, stop: Decision) -> Answer:
    verdict = {"permissionDecision": "deny", "permissionDecisionReason": explained(stop)}
    return {"hookSpecificOutput": {"hookEventName": hook} | verdict}


def end_run(stop: Decision) -> Answer:
    """The reason is shown to the person, not to the model."""
    reason = f"Loopwarden stopped this run ({stop.strategy}): {stop.reason}"
    return {"continue": False, "stopReason": reason[:_MOST_TEXT]}


def curl(url: str, with_token: bool) -> str:
    """A command that answers `{}` and exits 0 whatever goes wrong: exit 2 would block the call."""
    token = ' -H "Authorization: Bearer $LOOPWARDEN_TOKEN"' if with_token else ""
    return (
        f"curl -gsf -m {TIMEOUT_SECONDS} -H 'Content-Type: application/json'{token} "
        f"--data-binary @- {shlex.quote(url)} || echo '{{}}'"
    )

"""What the hooks of all CLIs have in common, and the interface for what differs."""

import json
import shlex
from abc import ABC, abstractmethod
from typing import Any

from ....schemas.decisions import Decision
from .payload import HookKind, Payload
from .reporter import Reporter

Answer = dict[str, Any]

TIMEOUT_SECONDS = 2  # after this the CLI goes on without us
_MOST_TEXT = 4000  # Claude Code cuts at 10,000
_NO_GATEWAY = "its gateway is away, or refused the hook (is LOOPWARDEN_TOKEN right?)"


class Dialect(ABC):
    name: str
    settings_file: str
    setup_note: str = ""
    hook_kinds: dict[str, HookKind]  # by the CLI's name for the hook
    takes_context_at: tuple[HookKind, ...]  # when added context reaches the model
    reporter: type[Reporter]

    @abstractmethod
    def halt(self, hook: str, stop: Decision) -> Answer | None:
        """What best stops the run at this hook, if anything does."""

    @abstractmethod
    def handler(self, kind: HookKind, url: str, with_token: bool) -> dict[str, Any]:
        """The entry of the CLI's settings that calls the gateway."""

    def tell_model(self, payload: Payload, decision: Decision, is_retry: bool) -> Answer | None:
        """What shows the decision to the model at this hook, if anything does.

        `is_retry` says that the hook comes before a call whose last attempt got no result.
        """
        hook = payload.hook_event_name
        return context(hook, decision) if self.hook_kinds[hook] in self.takes_context_at else None

    def settings(self, url: str, with_token: bool) -> dict[str, Any]:
        return {
            "hooks": {
                hook: [{"hooks": [self.handler(kind, url, with_token)]}]
                for hook, kind in self.hook_kinds.items()
            }
        }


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


def not_guarding(cause: str) -> Answer:
    """For the person."""
    return {"systemMessage": f"Loopwarden is not guarding: {cause}. Run loopwarden doctor."}


def curl(url: str, with_token: bool, kind: HookKind) -> str:
    """A command that exits 0 whatever goes wrong: exit 2 would block the call.

    The person is told of a failure where a turn begins or ends, not at every call. The commands
    for calls are those of 0.1.0: Codex asks for approval of one that has changed, and Gemini CLI
    would run an old and a new one both.
    """
    token = ' -H "Authorization: Bearer $LOOPWARDEN_TOKEN"' if with_token else ""
    on_failure = not_guarding(_NO_GATEWAY) if kind in ("prompt", "last_reply") else {}
    return (
        f"curl -gsf -m {TIMEOUT_SECONDS} -H 'Content-Type: application/json'{token} "
        f"--data-binary @- {shlex.quote(url)} || echo {shlex.quote(json.dumps(on_failure))}"
    )

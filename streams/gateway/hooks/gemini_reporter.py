"""Gemini CLI's hooks name neither the call nor the subagent, so both are told by their order.

A subagent's hooks come between the two hooks of the call that invokes it. Subagents that run at
the same time cannot be told apart, and share one session. An invalid call gets no hook at all: it
shows as a reply after which the model is asked again, though nothing was called and nobody spoke.
"""

import uuid
from dataclasses import dataclass, field
from typing import Any

from cachetools import FIFOCache

from ....history.readers.content import amount, fields, objects
from ....history.readers.gemini_output import cleaned_output
from ....history.readers.replies import Usage, name_of
from .attempts import MOST_OPEN, Attempt
from .payload import HookCall, HookKind, Payload
from .reporter import Fields, Reporter, key_of

_INVOKE_AGENT = "invoke_agent"
_MAIN_AGENTS_OPENING = "<session_context>"  # of the first message in its requests
_INVALID_CALL = HookCall(tool_name="invalid_call")
_INVALID = "Error: the reply named an unknown tool, or gave a tool invalid arguments"


@dataclass
class _Subagents:
    """One subagent, or several that overlap in time."""

    id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    count: int = 1  # the most that have run at once
    has_begun: bool = True
    copies: FIFOCache[int, int] = field(default_factory=lambda: FIFOCache[int, int](256))

    def may_be_anothers(self, key: int) -> bool:
        """Note a call. Each subagent may make it once, so only one copy in `count` is a repeat."""
        earlier = self.copies.get(key, 0)
        self.copies[key] = earlier + 1
        return earlier % self.count != 0


class GeminiReporter(Reporter):
    def __init__(self, session_id: str) -> None:
        super().__init__(session_id)
        self._group = _Subagents()  # the latest
        self._has_model_hooks = False
        self._uncalled: tuple[str | None, int] | None = None  # where a reply has led to no call yet

    def result(self, call: HookCall) -> tuple[Any, bool | None]:
        response = fields(call.tool_response)
        if "llmContent" not in response:
            return call.tool_response, None
        output, exited = response["llmContent"], False
        if type(output) is str:
            output, exited = cleaned_output(call.tool_name, output)
        return output, exited or bool(response.get("error"))

    def subagent_of(self, kind: HookKind, payload: Payload) -> str | None:
        if payload.agent_id or kind in ("prompt", "end") or payload.tool_name == _INVOKE_AGENT:
            return payload.agent_id
        if kind == "after_call" and (attempt := self._attempt_behind(payload)):
            return attempt.agent_id
        if not self._running_subagents():
            return None
        if kind in ("before_model", "after_model"):
            said = _messages(payload)
            if said and str(said[0].get("content")).startswith(_MAIN_AGENTS_OPENING):
                return None
            self._group.has_begun = True
        return self._group.id if self._group.has_begun else None

    def _before_model(self, payload: Payload) -> list[Fields]:
        self._has_model_hooks = True
        if self._is_shared(payload.agent_id):
            return []
        events = self._end_step(payload.agent_id)
        if self._uncalled == _place_of(payload):
            invalid = self._call(payload.agent_id, _INVALID_CALL, _INVALID, failed=True)
            events.append(invalid)
        self._uncalled = None
        return events

    def _after_model(self, payload: Payload) -> list[Fields]:
        """The last chunk has the reply's usage, but only the end of its text."""
        response = fields(payload.llm_response)
        if not any(each.get("finishReason") for each in objects(response.get("candidates"))):
            return []
        self._uncalled = _place_of(payload)
        model = name_of(fields(payload.llm_request).get("model"))
        usage = _usage_of(fields(response.get("usageMetadata"))).event_fields()
        return [self._event(payload.agent_id, type="model_turn", model=model, **usage)]

    def _before_call(self, payload: Payload) -> list[Fields]:
        self._uncalled = None
        if payload.tool_name != _INVOKE_AGENT:
            return super()._before_call(payload)
        if not self._running_subagents():  # calls of the same reply may come before it begins
            self._group = _Subagents(has_begun=not self._has_model_hooks)
        events = super()._before_call(payload)
        self._group.count = max(self._group.count, self._running_subagents())
        return events

    def _after_call(self, payload: Payload) -> list[Fields]:
        self._uncalled = None
        if attempt := self._attempt_behind(payload):
            self._attempts.finish(lambda each: each is attempt)
        elif self._attempts.take_overdue(key_of(payload)):
            return []
        return [self._call(payload.agent_id, payload, *self.result(payload))]

    def _denied(self, payload: Payload) -> list[Fields]:
        self._uncalled = None
        return super()._denied(payload)

    def _end_step(self, agent_id: str | None) -> list[Fields]:
        """The main agent goes on only when its subagents are done."""
        return super()._end_step(agent_id) if agent_id else self._end_all()

    def _call(
        self, agent_id: str | None, call: HookCall, output: Any, failed: bool | None
    ) -> Fields:
        event = super()._call(agent_id, call, output, failed)
        if self._is_shared(agent_id) and self._group.may_be_anothers(key_of(call)):
            return event | {"args": None, "output": None}  # it counts, but matches nothing
        return event

    def _attempt_behind(self, payload: Payload) -> Attempt | None:
        """The latest equal call or else, since a person or a hook may edit one, of its tool."""
        key = key_of(payload)
        of_its_tool = [each for each in self._attempts if each.tool == payload.tool_name]
        equal = [each for each in of_its_tool if each.key == key]
        if equal or self._attempts.is_overdue(key):
            return equal[-1] if equal else None
        return of_its_tool[-1] if of_its_tool else None

    def _running_subagents(self) -> int:
        return sum(each.tool == _INVOKE_AGENT for each in self._attempts)

    def _is_shared(self, agent_id: str | None) -> bool:
        return agent_id == self._group.id and self._group.count > 1

    def _copies_at_once(self, agent_id: str | None) -> int:
        if self._is_shared(agent_id):
            return self._group.count
        return MOST_OPEN if self._has_model_hooks else 1  # the next request tells what has failed


def _messages(payload: Payload) -> list[dict[str, Any]]:
    """The texts of the request. Calls and their results are left out of it."""
    return objects(fields(payload.llm_request).get("messages"))


def _place_of(payload: Payload) -> tuple[str | None, int]:
    """Whose request it is, and how often a person or the CLI has spoken to that agent."""
    return payload.agent_id, sum(each.get("role") == "user" for each in _messages(payload))


def _usage_of(metadata: dict[str, Any]) -> Usage:
    def tokens(*kinds: str) -> float:
        return sum(amount(metadata.get(f"{kind}TokenCount")) for kind in kinds)

    return Usage(
        input=tokens("prompt", "toolUsePrompt"),
        cached=tokens("cachedContent"),
        output=tokens("candidates", "thoughts"),
    )

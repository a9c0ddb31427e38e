"""Turns the hooks of one CLI session into events, so that each call is reported exactly once."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import orjson
from cachetools import FIFOCache

from ....history.readers.content import clipped, digest
from ....history.readers.replies import name_of
from .attempts import Attempt, Attempts, Concurrency
from .payload import HookCall, HookKind, Payload, identity

Fields = dict[str, Any]  # of an event

_DENIED = "Denied by Loopwarden"
_REMEMBERED = 256  # calls, and subagents
_ENTRY_BYTES = 200  # about what it takes to remember one


class Reporter(ABC):
    """What is common to the CLIs. A subclass reads one CLI's results and knows its habits."""

    def __init__(self, session_id: str) -> None:
        self._session_id = session_id
        self._attempts = Attempts()
        self._reported = FIFOCache[int, None](_REMEMBERED)  # marks of calls
        self._subagents = FIFOCache[str, None](_REMEMBERED)  # ids of those that have not ended
        self._now = self._last_hook_at = 0.0

    @abstractmethod
    def result(self, call: HookCall) -> tuple[Any, bool | None]:
        """The call's output without what changes every time, and whether it failed, if known."""

    def batch_result(self, call: HookCall) -> tuple[Any, bool | None]:
        """The same, for a call that only the hook after its batch has told of."""
        return call.tool_response, None

    def is_a_person(self, prompt: Payload) -> bool:
        return True

    def subagent_of(self, kind: HookKind, payload: Payload) -> str | None:
        """The id of the subagent that the hook is about, if it is about one."""
        return payload.agent_id

    def is_retry(self, payload: Payload) -> bool:
        """Whether the call that has just begun repeats one that got no result."""
        key = key_of(payload)
        return any(each.is_retry and each.key == key for each in self._attempts)

    def size(self) -> int:
        """About how many bytes it holds."""
        entries = 10 + len(self._reported) + len(self._subagents)
        return entries * _ENTRY_BYTES + sum(each.size + _ENTRY_BYTES for each in self._attempts)

    def events(self, kind: HookKind, payload: Payload, halted: bool, now: float) -> list[Fields]:
        """What the hook shows to have happened, in order. A halted session's call is denied."""
        self._last_hook_at, self._now = self._now, now
        if payload.agent_id:
            self._subagents[payload.agent_id] = None
        match kind:
            case "prompt":
                return self._prompt(payload)
            case "before_call":
                return self._denied(payload) if halted else self._before_call(payload)
            case "after_call":
                return self._after_call(payload)
            case "after_batch":
                return self._after_batch(payload)
            case "last_reply":
                text, model = payload.last_assistant_message, name_of(payload.model)
                turn = self._event(payload.agent_id, type="model_turn", text=text, model=model)
                return [*self._end_step(payload.agent_id), turn]
            case "end":
                return self._end(payload)
            case "before_model":
                return self._before_model(payload)
            case "after_model":
                return self._after_model(payload)

    def _prompt(self, payload: Payload) -> list[Fields]:
        if not self.is_a_person(payload):
            return []
        return [*self._end_step(payload.agent_id), self._event(payload.agent_id, type="user_turn")]

    def _before_model(self, payload: Payload) -> list[Fields]:
        return []

    def _after_model(self, payload: Payload) -> list[Fields]:
        return []

    def _before_call(self, payload: Payload) -> list[Fields]:
        mark = _mark_of(payload.agent_id, payload)
        is_known = mark is not None and any(each.mark == mark for each in self._attempts)
        if is_known or mark in self._reported or not payload.tool_name:
            return []
        args = clipped(payload.args)
        attempt = Attempt(
            agent_id=payload.agent_id,
            call_id=payload.tool_use_id,
            tool=payload.tool_name,
            args=args,
            key=key_of(payload),
            mark=mark,
            size=len(orjson.dumps(args)),
            began=self._now,
            concurrency=self._concurrency(payload),
        )
        over = self._attempts.begin(attempt, self._copies_at_once(payload.agent_id))
        return self._unanswered(over)

    def _denied(self, payload: Payload) -> list[Fields]:
        """A call that we deny gets no later hook, and a denied loop must count."""
        if not self._is_first_report(_mark_of(payload.agent_id, payload)):
            return []
        return [self._call(payload.agent_id, payload, _DENIED, failed=True)]

    def _after_call(self, payload: Payload) -> list[Fields]:
        mark = _mark_of(payload.agent_id, payload)
        self._attempts.finish(lambda each: each.mark == mark)
        if not self._is_first_report(mark):
            return []
        return [self._call(payload.agent_id, payload, *self.result(payload))]

    def _after_batch(self, payload: Payload) -> list[Fields]:
        """The calls that no other hook has reported."""
        events: list[Fields] = []
        for call in payload.tool_calls:
            if call.tool_use_id and self._is_first_report(_mark_of(payload.agent_id, call)):
                events.append(self._call(payload.agent_id, call, *self.batch_result(call)))
        return events

    def _end(self, payload: Payload) -> list[Fields]:
        end = self._event(payload.agent_id, type="session_end")
        if payload.agent_id:
            del self._subagents[payload.agent_id]
            return [*self._end_step(payload.agent_id), end]
        return [*self._end_all(), end]

    def _end_step(self, agent_id: str | None) -> list[Fields]:
        """The agent has stopped waiting for its calls, so those without a result have failed."""
        return self._unanswered(
            self._attempts.give_up(
                lambda each: each.agent_id == agent_id and each.concurrency != "detached"
            )
        )

    def _end_all(self) -> list[Fields]:
        """Nothing runs any more, neither a call nor a subagent."""
        calls = self._unanswered(self._attempts.give_up(lambda _: True))
        ends = [self._event(agent_id, type="session_end") for agent_id in self._subagents]
        self._subagents.clear()
        return [*calls, *ends]

    def _unanswered(self, attempts: Iterable[Attempt]) -> list[Fields]:
        """They have failed, unless they may still be running.

        Their outputs stay unknown: one text for all would make different failures look alike.
        They are dated by the hook before this one, or they would pass for one batch with the call
        that begins now.
        """
        events: list[Fields] = []
        for each in attempts:
            if self._is_first_report(each.mark):
                call = HookCall(tool_name=each.tool, tool_input=each.args, tool_use_id=each.call_id)
                failed = None if each.concurrency == "detached" else True
                event = self._call(each.agent_id, call, None, failed)
                events.append(event | {"ts": self._last_hook_at})
        return events

    def _call(
        self, agent_id: str | None, call: HookCall, output: Any, failed: bool | None
    ) -> Fields:
        """The call's id lets a worker drop a copy that another gateway has sent."""
        return self._event(
            agent_id,
            id=call.tool_use_id or None,
            tool=call.tool_name,
            args=call.args,
            output=output,
            status={True: "error", False: "ok", None: None}[failed],
        )

    def _event(self, agent_id: str | None, **fields: Any) -> Fields:
        return identity(self._session_id, agent_id) | {"ts": self._now} | fields

    def _is_first_report(self, mark: int | None) -> bool:
        is_first = mark not in self._reported
        if mark is not None:
            self._reported[mark] = None
        return is_first

    def _concurrency(self, payload: Payload) -> Concurrency:
        return "parallel"

    def _copies_at_once(self, agent_id: str | None) -> int:
        """How many equal calls may be open under this id before the oldest is taken to be over."""
        return 1


def key_of(call: HookCall) -> int:
    return digest(call.tool_name, call.args)


def _mark_of(agent_id: str | None, call: HookCall) -> int | None:
    return digest(agent_id, call.tool_use_id) if call.tool_use_id else None

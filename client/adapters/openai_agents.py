"""The OpenAI Agents SDK."""

from dataclasses import dataclass, field
from typing import Any, cast
from weakref import WeakKeyDictionary

import orjson
from agents import Agent, ModelResponse, RunContextWrapper, RunHooks, TResponseInputItem
from agents.run_context import AgentHookContext
from agents.tracing import get_current_trace

from .runs import BaseSupervisor, Run
from .supervisor import Supervisor

_FAILED = "An error occurred while running the tool"  # all that the SDK says of any failure
_ARGUMENT_FIELDS = ("arguments", "input", "action", "actions", "operation")


@dataclass
class _OpenRun:
    run: Run
    calls: dict[str, tuple[str, object]] = field(default_factory=dict[str, Any])  # by id

    def record_calls(self, outputs: dict[str, object]) -> None:
        calls, self.calls = self.calls, {}
        for call_id, (tool, args) in calls.items():
            output = outputs.get(call_id)
            failed = isinstance(output, str) and output.startswith(_FAILED)
            self.run.record(tool, args, output, failed or None)


class LoopwardenHooks(RunHooks[Any]):
    """For `Runner.run(..., hooks=...)`. Each run is a session; a stop raises `AgentStopped`.

    Calls are read from the model's replies and results from its next request. The tool hooks
    would miss calls that were rejected, handoffs, and the arguments of the built-in tools.
    """

    def __init__(
        self, supervisor: BaseSupervisor | None = None, *, session_id: str | None = None
    ) -> None:
        self.supervisor = supervisor or Supervisor()
        self._session_id = session_id
        self._runs = WeakKeyDictionary[RunContextWrapper[Any], _OpenRun]()

    async def on_llm_start(
        self,
        context: RunContextWrapper[Any],
        agent: Agent[Any],
        system_prompt: str | None,
        input_items: list[TResponseInputItem],
    ) -> None:
        open_run = self._open_run(context)
        items = cast(list[dict[str, Any]], input_items)
        open_run.record_calls(
            {i["call_id"]: i["output"] for i in items if "call_id" in i and "output" in i}
        )
        open_run.run.agent = self.supervisor.agent or agent.name
        if advice := open_run.run.check():
            input_items.append({"role": "user", "content": advice})

    async def on_llm_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse
    ) -> None:
        open_run = self._open_run(context)
        open_run.run.replied(response.usage.total_tokens)
        items = [item.model_dump() for item in response.output if hasattr(item, "call_id")]
        open_run.calls = {i["call_id"]: _call(i) for i in items if i["type"].endswith("_call")}
        if open_run.calls:
            open_run.run.check()  # a stop may have arrived while the model was thinking

    async def on_agent_end(
        self, context: AgentHookContext[Any], agent: Agent[Any], output: Any
    ) -> None:
        # This context is a copy. A nested run shares the usage too, but began later.
        if same := [run for run in self._runs if run.usage is context.usage]:
            open_run = self._runs.pop(same[-1])
            open_run.record_calls({})
            open_run.run.end()

    def _open_run(self, context: RunContextWrapper[Any]) -> _OpenRun:
        if context not in self._runs:
            name = self._session_id or getattr(get_current_trace(), "group_id", None)
            self._runs[context] = _OpenRun(self.supervisor.start(name))
        return self._runs[context]


def _call(item: dict[str, Any]) -> tuple[str, object]:
    tool = item.get("name") or item["type"].removesuffix("_call")
    args = next((item[name] for name in _ARGUMENT_FIELDS if item.get(name) is not None), None)
    try:
        return tool, orjson.loads(args or "{}") if "arguments" in item else args
    except orjson.JSONDecodeError:
        return tool, args

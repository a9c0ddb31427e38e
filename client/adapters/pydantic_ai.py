"""Pydantic AI."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from pydantic_ai import AgentRunResult, RunContext
from pydantic_ai.capabilities import AbstractCapability, WrapRunHandler
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestContext

from .runs import BaseSupervisor, Run
from .supervisor import Supervisor


@dataclass
class LoopwardenCapability(AbstractCapability[Any]):
    """For `Agent(capabilities=[...])`. A stop raises `AgentStopped`.

    Each run is a session, named after its conversation. Calls are read from the model's replies
    and results from its next request, so that calls with invalid arguments count too.
    """

    supervisor: BaseSupervisor = field(default_factory=Supervisor)
    _run: Run = field(init=False, repr=False, compare=False)
    _calls: list[ToolCallPart] = field(init=False, repr=False, default_factory=list[ToolCallPart])

    @classmethod
    def get_serialization_name(cls) -> None:
        """It holds a live supervisor, so an agent's spec file cannot describe it."""

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        return replace(self)

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        with self.supervisor.start(ctx.conversation_id) as self._run:
            self._run.agent = self.supervisor.agent or (ctx.agent and ctx.agent.name)
            return await handler()

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        self._record_calls(ctx.messages)
        if advice := self._run.check():
            messages = [*request_context.messages, ModelRequest([UserPromptPart(advice)])]
            return replace(request_context, messages=messages)
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        self._run.replied(response.usage.total_tokens)
        self._calls = response.tool_calls
        if self._calls:
            self._run.check()  # a stop may have arrived while the model was thinking
        return response

    def _record_calls(self, messages: list[ModelMessage]) -> None:
        calls, self._calls = self._calls, []
        replies = {
            part.tool_call_id: part
            for message in messages[-3:]
            for part in message.parts
            if isinstance(part, ToolReturnPart)
        }
        for call in calls:
            reply = replies.get(call.tool_call_id)
            output, failed = (reply.content, reply.outcome != "success") if reply else (None, None)
            self._run.record(call.tool_name, _args(call), output, failed)


def _args(call: ToolCallPart) -> object:
    try:
        return call.args_as_dict(raise_if_invalid=True)
    except (ValueError, AssertionError):
        return call.args

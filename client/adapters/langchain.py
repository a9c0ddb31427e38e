"""LangChain agents and LangGraph graphs."""

import uuid
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, NotRequired, cast

from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    ModelRequest,
    ModelResponse,
    hook_config,
)
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime
from langgraph.types import Command

from .runs import AgentStopped, BaseSupervisor, Run
from .supervisor import Supervisor

Result = ToolMessage | Command[Any]
Handler = Callable[[ToolCallRequest], Result]
AsyncHandler = Callable[[ToolCallRequest], Awaitable[Result]]
Update = dict[str, Any] | None


class _WatchedState(AgentState[Any]):
    loopwarden_session: NotRequired[Annotated[str, PrivateStateAttr]]


class LoopwardenMiddleware(AgentMiddleware[_WatchedState, Any, Any]):
    """For `create_agent(middleware=[...])`. Each invocation is a session, named after its thread.

    A stop ends the run with a last message that says why, or with `exit_behavior="error"` raises
    `AgentStopped`.
    """

    state_schema = _WatchedState

    def __init__(
        self,
        supervisor: BaseSupervisor | None = None,
        *,
        exit_behavior: Literal["end", "error"] = "end",
    ) -> None:
        super().__init__()
        self.supervisor = supervisor or Supervisor()
        self.exit_behavior = exit_behavior

    def before_agent(self, state: _WatchedState, runtime: Runtime[Any]) -> Update:
        thread = runtime.execution_info and runtime.execution_info.thread_id
        return {"loopwarden_session": self.supervisor.start(thread and str(thread)).session_id}

    @hook_config(can_jump_to=["end"])
    def before_model(self, state: _WatchedState, runtime: Runtime[Any]) -> Update:
        try:
            self._run(state).check()
        except AgentStopped as stop:
            if self.exit_behavior == "error":
                raise
            message = AIMessage(str(stop), response_metadata={"loopwarden": stop.decision.strategy})
            return {"jump_to": "end", "messages": [message], "loopwarden_session": ""}
        return None

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        run = self._run(request.state)
        return _counted(run, handler(_advised(run, request)))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        run = self._run(request.state)
        return _counted(run, await handler(_advised(run, request)))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Result:
        run = self._run(request.state)
        return _refusal(run, request) or _execute(run, request, handler)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: AsyncHandler) -> Result:
        run = self._run(request.state)
        return _refusal(run, request) or await _aexecute(run, request, handler)

    def after_agent(self, state: _WatchedState, runtime: Runtime[Any]) -> Update:
        if state.get("loopwarden_session"):  # a stopped run has ended already
            self._run(state).end()

    def _run(self, state: Mapping[str, Any]) -> Run:
        return self.supervisor.run(state.get("loopwarden_session") or _session_id_for(state, None))


class WatchedToolNode(ToolNode):
    """A `ToolNode` for a graph of your own. A session is what follows one human message.

    Advice is added to a tool's result. A stop raises `AgentStopped` in place of the next calls.
    """

    def __init__(
        self,
        tools: Sequence[BaseTool | Callable[..., Any]],
        supervisor: BaseSupervisor | None = None,
        **options: Any,
    ) -> None:
        options |= {"wrap_tool_call": self._watch, "awrap_tool_call": self._awatch}
        super().__init__(tools, **options)  # pyright: ignore[reportUnknownMemberType]
        self.supervisor = supervisor or Supervisor()
        self._key: str = options.get("messages_key", "messages")

    # The check is out here because `handle_tool_errors` would swallow a stop in the wrappers.
    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        self._run(input, config).check()
        return super().invoke(input, config, **options)

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> Any:
        self._run(input, config).check()
        return await super().ainvoke(input, config, **options)

    def _watch(self, request: ToolCallRequest, handler: Handler) -> Result:
        run = self._run(request.state, cast(Any, request).runtime.config)
        return _annotated(run, _execute(run, request, handler))

    async def _awatch(self, request: ToolCallRequest, handler: AsyncHandler) -> Result:
        run = self._run(request.state, cast(Any, request).runtime.config)
        return _annotated(run, await _aexecute(run, request, handler))

    def _run(self, state: Any, config: RunnableConfig | None) -> Run:
        thread = (config or {}).get("configurable", {}).get("thread_id")
        return self.supervisor.run(_session_id_for(state, thread, self._key))


def _session_id_for(state: Any, thread: object, key: str = "messages") -> str:
    """A session id for a graph that does not say where its runs begin."""
    messages = [m for m in _messages_in(state, key) if isinstance(m, BaseMessage)]
    asked = [message for message in messages if isinstance(message, HumanMessage)] or messages[:1]
    if not asked:
        return str(thread or uuid.uuid4().hex)
    asked[-1].id = asked[-1].id or uuid.uuid4().hex
    return f"{thread}/{asked[-1].id}" if thread else asked[-1].id


def _messages_in(state: Any, key: str = "messages") -> list[Any]:
    """A graph's state may be a dictionary, an object or the list itself."""
    held = cast(Any, state).get(key) if type(state) is dict else getattr(state, key, state)
    return cast("list[Any]", held) if type(held) is list else []


def _advised(run: Run, request: ModelRequest[Any]) -> ModelRequest[Any]:
    if advice := run.advice:
        return request.override(messages=[*request.messages, HumanMessage(advice)])
    return request


def _annotated(run: Run, result: Result) -> Result:
    if (advice := run.advice) and isinstance(result, ToolMessage):
        content = result.content
        result.content = (
            f"{content}\n\n{advice}" if isinstance(content, str) else [*content, advice]
        )
    return result


def _counted(run: Run, response: ModelResponse[Any]) -> ModelResponse[Any]:
    usages = [reply.usage_metadata for reply in response.result if isinstance(reply, AIMessage)]
    run.replied(sum(usage["total_tokens"] for usage in usages if usage))
    return response


def _refusal(run: Run, request: ToolCallRequest) -> ToolMessage | None:
    """An error reply, if a stop arrived while the model was thinking: each call needs a reply."""
    if not run.stopped:
        return None
    call = request.tool_call
    text = "Not run: Loopwarden has stopped this agent."
    return ToolMessage(text, tool_call_id=call["id"], name=call["name"], status="error")


def _execute(run: Run, request: ToolCallRequest, handler: Handler) -> Result:
    try:
        return _recorded(run, request, handler(request))
    except Exception as error:
        _record_error(run, request, error)
        raise


async def _aexecute(run: Run, request: ToolCallRequest, handler: AsyncHandler) -> Result:
    try:
        return _recorded(run, request, await handler(request))
    except Exception as error:
        _record_error(run, request, error)
        raise


def _recorded(run: Run, request: ToolCallRequest, result: Result) -> Result:
    call, reply = request.tool_call, _reply_in(result)
    if reply is None:
        run.record(call["name"], call["args"])
    else:
        run.record(call["name"], call["args"], reply.content, reply.status == "error")
    return result


def _reply_in(result: Result) -> ToolMessage | None:
    """A tool that returns a command puts its reply among the updates."""
    if isinstance(result, ToolMessage):
        return result
    last = next(reversed(_messages_in(getattr(result, "update", None))), None)
    return last if isinstance(last, ToolMessage) else None


def _record_error(run: Run, request: ToolCallRequest, error: Exception) -> None:
    if not isinstance(error, GraphBubbleUp):  # an interrupt: the call will be made again
        run.record(request.tool_call["name"], request.tool_call["args"], error)

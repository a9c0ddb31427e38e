"""LangChain agents and LangGraph graphs."""

import copy
import inspect
import uuid
from collections.abc import Awaitable, Callable, Generator, Mapping, Sequence
from contextlib import contextmanager
from functools import wraps
from itertools import takewhile
from typing import Annotated, Any, Literal, NotRequired, TypeVar, cast

from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    ModelRequest,
    ModelResponse,
    hook_config,
)
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime
from langgraph.types import Command

from ..pricing import load_table
from .langchain_messages import is_from_a_person, messages_in, name_of, report_answer, report_reply
from .runs import AgentStopped, BaseSupervisor, Run
from .supervisor import Supervisor

Result = ToolMessage | Command[Any]
Handler = Callable[[ToolCallRequest], Result]
AsyncHandler = Callable[[ToolCallRequest], Awaitable[Result]]
Update = dict[str, Any] | None
Node = TypeVar("Node", bound=Callable[..., Any])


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
        load_table()

    def before_agent(self, state: _WatchedState, runtime: Runtime[Any]) -> Update:
        thread = runtime.execution_info and runtime.execution_info.thread_id
        return {"loopwarden_session": self.supervisor.start(thread and str(thread)).session_id}

    @hook_config(can_jump_to=["end"])
    def before_model(self, state: _WatchedState, runtime: Runtime[Any]) -> Update:
        run = self._run(state)
        report_answer(run, state["messages"])
        try:
            run.check()
        except AgentStopped as stop:
            if self.exit_behavior == "error":
                raise
            return {"jump_to": "end", "messages": [_last_message(stop)], "loopwarden_session": ""}
        return None

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        run = self._run(request.state)
        with _reporting_failure(run, request.model):
            return _refused_request(run) or _reported(run, request, handler(_advised(run, request)))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        run = self._run(request.state)
        with _reporting_failure(run, request.model):
            return _refused_request(run) or _reported(
                run, request, await handler(_advised(run, request))
            )

    def wrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Result:
        run = self._run(request.state)
        return _refusal(run, request) or _execute(run, request, handler)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: AsyncHandler) -> Result:
        run = self._run(request.state)
        return _refusal(run, request) or await _aexecute(run, request, handler)

    def after_agent(self, state: _WatchedState, runtime: Runtime[Any]) -> Update:
        if not state.get("loopwarden_session"):  # a stopped run has ended already
            return
        run = self._run(state)
        refused = any("loopwarden" in last.response_metadata for last in state["messages"][-1:])
        if refused and self.exit_behavior == "error":
            run.check()
        run.end("stopped" if refused else None)

    def _run(self, state: Mapping[str, Any]) -> Run:
        return self.supervisor.run(state.get("loopwarden_session") or _session_id_for(state, None))


class WatchedToolNode(ToolNode):
    """A `ToolNode` for a graph of your own. A session is what follows one human message.

    Advice is added to a tool's result. A stop raises `AgentStopped` in place of the next calls.
    The replies that ask for calls are read from the state; `watch` shows it all the others.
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
        load_table()

    def watch(self, node: Node) -> Node:
        """Wrap a function of the graph that asks the model, and returns the reply in its update.

        It gets any advice as a last message, and a stop raises `AgentStopped` in its place.
        """

        @wraps(node)
        def watched(state: Any, *args: Any, **options: Any) -> Any:
            run, advised = self._before_request(state)
            with _reporting_failure(run):
                return self._after_request(run, state, node(advised, *args, **options))

        @wraps(node)
        async def awatched(state: Any, *args: Any, **options: Any) -> Any:
            run, advised = self._before_request(state)
            with _reporting_failure(run):
                return self._after_request(run, state, await node(advised, *args, **options))

        return cast(Node, awatched if inspect.iscoroutinefunction(node) else watched)

    # The check is out here because `handle_tool_errors` would swallow a stop in the wrappers.
    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        self._before_calls(input, config)
        return super().invoke(input, config, **options)

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> Any:
        self._before_calls(input, config)
        return await super().ainvoke(input, config, **options)

    def _before_calls(self, state: Any, config: RunnableConfig | None) -> None:
        run, messages = self._run(state, config), messages_in(state, self._key)
        replies = [*takewhile(lambda m: isinstance(m, AIMessage), reversed(messages))]
        report_answer(run, messages[: len(messages) - len(replies)])
        _report_once(run, replies[::-1])
        run.check()

    def _before_request(self, state: Any) -> tuple[Run, Any]:
        run, messages = self._run(state, ensure_config()), messages_in(state, self._key)
        report_answer(run, messages)
        advice = run.check()
        if not advice or not messages or messages[-1].text.endswith(advice):
            return run, state
        return run, _with_messages(state, self._key, [*messages, HumanMessage(advice)])

    def _after_request(self, run: Run, state: Any, result: Any) -> Any:
        update = cast(Any, result).update if isinstance(result, Command) else result
        earlier = {message.id for message in messages_in(state, self._key) if message.id}
        _report_once(run, [m for m in messages_in(update, self._key) if m.id not in earlier])
        return cast(Any, result)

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
    messages = messages_in(state, key)
    asked = [*filter(is_from_a_person, messages)] or messages[:1]
    if not asked:
        return str(thread or uuid.uuid4().hex)
    asked[-1].id = asked[-1].id or uuid.uuid4().hex
    return f"{thread}/{asked[-1].id}" if thread else asked[-1].id


def _with_messages(state: Any, key: str, messages: list[BaseMessage]) -> Any:
    if type(state) is list:
        return messages
    changed = copy.copy(state)
    (cast(Any, changed) if type(changed) is dict else vars(changed))[key] = messages
    return cast(Any, changed)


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


def _reported(
    run: Run, request: ModelRequest[Any], response: ModelResponse[Any]
) -> ModelResponse[Any]:
    for reply in response.result:
        if isinstance(reply, AIMessage):
            report_reply(run, reply, request.model)
    return response


def _report_once(run: Run, messages: Sequence[BaseMessage]) -> None:
    for reply in messages:
        if isinstance(reply, AIMessage):
            reply.id = reply.id or uuid.uuid4().hex
            report_reply(run, reply, once=True)


@contextmanager
def _reporting_failure(run: Run, model: object = None) -> Generator[None]:
    try:
        yield
    except GraphBubbleUp:  # an interrupt
        raise
    except Exception as error:
        run.model_turn(error, model=name_of(model))
        raise


def _last_message(stop: AgentStopped) -> AIMessage:
    return AIMessage(str(stop), response_metadata={"loopwarden": stop.decision.strategy})


def _refused_request(run: Run) -> ModelResponse[Any] | None:
    """A middleware that retries asks again without `before_model`, and would retry an exception."""
    decision = run.stopped
    return ModelResponse([_last_message(AgentStopped(decision))]) if decision else None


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
    last = next(reversed(messages_in(getattr(result, "update", None))), None)
    return last if isinstance(last, ToolMessage) else None


def _record_error(run: Run, request: ToolCallRequest, error: Exception) -> None:
    if not isinstance(error, GraphBubbleUp):  # an interrupt: the call will be made again
        run.record(request.tool_call["name"], request.tool_call["args"], error)

"""What the middleware and the tool node share: reporting calls and failed requests."""

from collections.abc import Awaitable, Callable, Generator, Mapping
from contextlib import contextmanager
from typing import Any, cast

from langchain_core.messages import ToolMessage
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from .family import about_a_child
from .langchain_messages import messages_in, name_of
from .langchain_unwatched import add_to_config, reporting_replies
from .runs import Run, stop_behind
from .scopes import inside

Result = ToolMessage | Command[Any]
Handler = Callable[[ToolCallRequest], Result]
AsyncHandler = Callable[[ToolCallRequest], Awaitable[Result]]

NOT_RUN = "Not run: Loopwarden has stopped this agent."


@contextmanager
def requesting(run: Run, model: object = None) -> Generator[None]:
    """Around a request whose reply the caller reports. A failure is reported here."""
    try:
        with reporting_replies(True):
            yield
    except GraphBubbleUp:  # an interrupt
        raise
    except Exception as error:
        run.model_turn(error, model=name_of(model))
        raise


def execute(run: Run, request: ToolCallRequest, handler: Handler) -> Result:
    try:
        with _calling(run, request):
            return _recorded(run, request, handler(request))
    except Exception as error:
        return _failed(run, request, error)


async def aexecute(run: Run, request: ToolCallRequest, handler: AsyncHandler) -> Result:
    try:
        with _calling(run, request):
            return _recorded(run, request, await handler(request))
    except Exception as error:
        return _failed(run, request, error)


def error_reply(call: Mapping[str, Any], text: str = NOT_RUN) -> ToolMessage:
    return ToolMessage(text, tool_call_id=call["id"], name=call["name"], status="error")


@contextmanager
def _calling(run: Run, request: ToolCallRequest) -> Generator[None]:
    if runtime := cast(Any, request).runtime:
        add_to_config(runtime.config, run)
    with inside(run), reporting_replies(False):
        yield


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


def _failed(run: Run, request: ToolCallRequest, error: Exception) -> Result:
    """A child's stop is the call's result. Any other error is raised again."""
    if stop := stop_behind(error):
        return _recorded(run, request, error_reply(request.tool_call, about_a_child(stop.reason)))
    if not isinstance(error, GraphBubbleUp):  # an interrupt: the call will be made again
        run.record(request.tool_call["name"], request.tool_call["args"], error)
    raise error

"""What the middleware and the tool node share: finding a run, and reporting calls and failures."""

import uuid
from collections.abc import Awaitable, Callable, Generator
from contextlib import contextmanager
from typing import Any

from langchain_core.messages import ToolMessage
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from .langchain_messages import is_from_a_person, messages_in, name_of
from .runs import Run

Result = ToolMessage | Command[Any]
Handler = Callable[[ToolCallRequest], Result]
AsyncHandler = Callable[[ToolCallRequest], Awaitable[Result]]


def session_id_for(state: Any, thread: object, key: str = "messages") -> str:
    """A session id for a graph that does not say where its runs begin."""
    messages = messages_in(state, key)
    asked = [*filter(is_from_a_person, messages)] or messages[:1]
    if not asked:
        return str(thread or uuid.uuid4().hex)
    asked[-1].id = asked[-1].id or uuid.uuid4().hex
    return f"{thread}/{asked[-1].id}" if thread else asked[-1].id


@contextmanager
def reporting_failure(run: Run, model: object = None) -> Generator[None]:
    try:
        yield
    except GraphBubbleUp:  # an interrupt
        raise
    except Exception as error:
        run.model_turn(error, model=name_of(model))
        raise


def execute(run: Run, request: ToolCallRequest, handler: Handler) -> Result:
    try:
        return _recorded(run, request, handler(request))
    except Exception as error:
        _record_error(run, request, error)
        raise


async def aexecute(run: Run, request: ToolCallRequest, handler: AsyncHandler) -> Result:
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

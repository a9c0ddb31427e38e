"""Keeps a thread usable after a stop: providers refuse a history with an unanswered call.

LangGraph drops the update of a node that raises. So the answers are saved as it saves those of a
`Command`: as a write that belongs to no task, which it applies when the thread is next read or run.
"""

import logging
from collections.abc import AsyncGenerator, Generator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels import LastValue
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from .langchain_messages import messages_in
from .langchain_steps import NOT_RUN, error_reply
from .runs import AgentStopped

log = logging.getLogger("loopwarden")

Write = tuple[str, object]

_NO_TASK = "00000000-0000-0000-0000-000000000000"
_ROOT = "__root__"  # the channel of a state that is only a list


@contextmanager
def answering_open_calls(config: RunnableConfig, key: str) -> Generator[None]:
    try:
        yield
    except AgentStopped:
        with _keeping_the_stop():
            if (saver := _saver(config)) and (answers := _answers(config, key)):
                at = _checkpoint(config)
                saver.put_writes(at, _after_earlier(saver.get_tuple(at), answers), _NO_TASK)
        raise


@asynccontextmanager
async def aanswering_open_calls(config: RunnableConfig, key: str) -> AsyncGenerator[None]:
    try:
        yield
    except AgentStopped:
        with _keeping_the_stop():
            if (saver := _saver(config)) and (answers := _answers(config, key)):
                at = _checkpoint(config)
                writes = _after_earlier(await saver.aget_tuple(at), answers)
                await saver.aput_writes(at, writes, _NO_TASK)
        raise


def follows_a_refusal(state: Any, key: str) -> bool:
    """Whether a stopped thread is being resumed, so that the calls have their answers already."""
    return any(_is_refusal(last) for last in messages_in(state, key)[-1:])


def _is_refusal(message: BaseMessage) -> bool:
    return isinstance(message, ToolMessage) and message.content == NOT_RUN


@contextmanager
def _keeping_the_stop() -> Generator[None]:
    try:
        yield
    except Exception:
        log.exception("Loopwarden could not save answers to the calls that its stop left open")


def _saver(config: RunnableConfig) -> BaseCheckpointSaver[Any] | None:
    return config.get("configurable", {}).get("__pregel_checkpointer")


def _checkpoint(config: RunnableConfig) -> RunnableConfig:
    """The checkpoint from which the node at hand was started."""
    settings = config.get("configurable", {})
    *_, (namespace, checkpoint) = settings["checkpoint_map"].items()
    return {"configurable": {**settings, "checkpoint_ns": namespace, "checkpoint_id": checkpoint}}


def _answers(config: RunnableConfig, key: str) -> Write | None:
    """Read from the graph's own channel, since a node may be given other messages."""
    channels = config.get("configurable", {})["__pregel_read"].args[1]
    name = key if key in channels else _ROOT
    if name not in channels or not channels[name].is_available():
        return None
    held = channels[name].get()
    if not (answers := _refusals(messages_in(held))):
        return None
    return name, [*held, *answers] if isinstance(channels[name], LastValue) else answers


def _refusals(messages: Sequence[BaseMessage]) -> list[ToolMessage]:
    """For the calls of the last reply that have no result."""
    answered: set[str] = set()
    for message in reversed(messages):
        if isinstance(message, AIMessage):
            calls = [*message.tool_calls, *message.invalid_tool_calls]
            return [error_reply(call) for call in calls if call["id"] not in {None, *answered}]
        if not isinstance(message, ToolMessage):
            break
        answered.add(message.tool_call_id)
    return []


def _after_earlier(saved: CheckpointTuple | None, answers: Write) -> list[Write]:
    """A saver knows a write by its position, and keeps the first at each."""
    earlier = (saved and saved.pending_writes) or ()
    kept = [(name, value) for task, name, value in earlier if task == _NO_TASK]
    is_saved = any(_is_refusal(each) for _, value in kept for each in messages_in(value)[-1:])
    return [] if is_saved else [*kept, answers]

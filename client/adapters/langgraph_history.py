"""Keeps a thread usable after a stop: providers refuse a history with an unanswered call.

LangGraph drops the update of a node that raises. So the answers are saved as it saves those of a
`Command`: as a write that belongs to no task, which it applies when the thread is next read or run.
`update_state` skips such writes, unless it is first called with `None, as_node=END`.
"""

import logging
from collections.abc import AsyncGenerator, Generator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels import BaseChannel, LastValue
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


def follows_a_refusal(config: RunnableConfig, key: str) -> bool:
    """Whether a stopped thread is being resumed, so that the calls have their answers already."""
    channel = _channel(config, key)
    return channel is not None and _ends_with_a_refusal(channel.get())


def _ends_with_a_refusal(messages: object) -> bool:
    last = messages_in(messages)[-1:]
    return any(isinstance(each, ToolMessage) and each.content == NOT_RUN for each in last)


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


def _channel(config: RunnableConfig, key: str) -> BaseChannel[Any, Any, Any] | None:
    """Where the graph itself keeps its messages, since a node may be given others."""
    match getattr(config.get("configurable", {}).get("__pregel_read"), "args", None):
        case (_, channels, *_):
            channel = channels.get(key, channels.get(_ROOT))
            return channel if channel and channel.is_available() else None
        case _:
            return None


def _answers(config: RunnableConfig, key: str) -> Write | None:
    channel = _channel(config, key)
    if channel is None or not (answers := _refusals(messages_in(channel.get()))):
        return None
    return channel.key, [*channel.get(), *answers] if isinstance(channel, LastValue) else answers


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
    return [] if any(_ends_with_a_refusal(value) for _, value in kept) else [*kept, answers]

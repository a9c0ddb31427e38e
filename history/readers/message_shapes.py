"""The shapes of OpenAI's and Anthropic's messages, and of the records that hold them."""

import re
from typing import Any

from .codex import call_of
from .content import arguments, fields, objects
from .replies import CALL_BLOCKS
from .source import Record

_ABOUT_CALLS = re.compile(r"tool|call|function", re.IGNORECASE)

ToolUse = tuple[object, Any, object]  # tool, arguments, id


def container_of(record: Record) -> Record | None:
    holders = (record, fields(record.get("request")), fields(record.get("body")))
    return next((each for each in holders if type(each.get("messages")) is list), None)


def _messages(record: Record) -> list[Record]:
    container = container_of(record)
    return [record] if container is None else objects(container["messages"])


def is_item(message: Record) -> bool:
    return "call_id" in message and str(message.get("type")).endswith(("_call", "_call_output"))


def is_openai(record: Record) -> bool:
    return any(
        is_item(message)
        or message.get("role") in ("tool", "function")
        or ("role" in message and (message.get("tool_calls") or message.get("function_call")))
        for message in _messages(record)
    )


def is_anthropic(record: Record) -> bool:
    return any(
        block.get("type") in (*CALL_BLOCKS, "tool_result")
        for message in _messages(record)
        if "role" in message
        for block in objects(message.get("content"))
    )


def is_chat(record: Record) -> bool:
    return any("role" in message and "content" in message for message in _messages(record))


def is_from_the_model(message: Record) -> bool:
    is_call = is_item(message) and message["type"].endswith("_call")
    return is_call or message.get("role") == "assistant" or message.get("type") == "reasoning"


def is_one_reply(previous: Record, message: Record) -> bool:
    follows = previous.get("type") == "reasoning" or is_item(message)
    return follows and is_from_the_model(previous)


def unknown_call_in(message: Record) -> str | None:
    """The name of a field or block that looks like a call, in a reply where none was found."""
    names = [name for name, value in message.items() if value and type(value) in (list, dict)]
    for block in objects(message.get("content") or message.get("parts")):
        names += [str(block["type"])] if "type" in block else block
    return next(filter(_ABOUT_CALLS.search, names), None)


def calls_in(message: Record) -> list[ToolUse]:
    if is_item(message):
        return [] if message["type"].endswith("_output") else [call_of(message)]
    blocks = (
        block for block in objects(message.get("content")) if block.get("type") in CALL_BLOCKS
    )
    calls: list[ToolUse] = [(use.get("name"), use.get("input"), use.get("id")) for use in blocks]
    for call in objects(message.get("tool_calls") or [message.get("function_call")]):
        body = fields(call.get("function") or call.get("custom")) or call
        args = arguments(body["arguments"]) if "arguments" in body else body.get("input")
        calls.append((body.get("name"), body.get("args", args), call.get("id")))
    return calls

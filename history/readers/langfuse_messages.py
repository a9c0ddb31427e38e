"""The input and output of a Langfuse generation, as OpenTelemetry's messages.

Langfuse keeps them as they were sent to it: in the form of any model API or framework.
"""

from typing import Any

import orjson

from .api_bodies import message_of, request_of, response_of
from .api_message import Message
from .content import arguments, fields, objects
from .replies import name_of
from .source import Record

_LANGCHAIN_ROLES = {
    "human": "user",
    "system": "system",
    "tool": "tool",
    "ai": "assistant",
    "AIMessageChunk": "assistant",
}
_PARTS_OF_SPANS = ("tool_call", "tool_call_response", "tool-call", "tool-result")


def decoded(value: Any) -> Any:
    """Exports hold structures as JSON text, some of them twice over."""
    for _ in range(2):
        if type(value) is str and value.startswith(("{", "[", '"')):
            value = arguments(value)
    return value


def request_in(value: Any) -> list[Record]:
    value = decoded(value)
    if type(value) is str:
        return [{"role": "user", "content": value}]
    body = fields(value)
    if records := objects(value) or objects(body.get("messages")):
        return _messages([each for each in records if not _defines_a_tool(each)])
    request = request_of(body)
    return [*map(_record, request.messages)] if request else _messages([body])


def reply_of(value: Any) -> list[Record]:
    """An answer that is no message is structured output, and counts as text."""
    value = decoded(value)
    body = fields(value)
    if response := response_of(body):
        return [*map(_record, response.messages)]
    if calls := [each for each in objects(body.get("toolCalls", value)) if "toolName" in each]:
        return [{"content": body.get("text"), "tool_calls": calls}]  # the AI SDK's
    wrapped = (fields(body.get(name)) for name in ("message", "content"))
    message = next((each for each in wrapped if "role" in each), body)
    if found := _messages(objects(value) or [message]):
        return found
    if value is None:
        return []
    return [{"content": value if type(value) is str else orjson.dumps(value).decode()}]


def _defines_a_tool(record: Record) -> bool:
    """LangChain's integration lists the tools as further messages."""
    content = fields(decoded(record.get("content"))) if record.get("role") == "tool" else {}
    names = fields(content.get("function")) or content
    is_described = not names.keys().isdisjoint(("parameters", "input_schema"))
    return is_described and not record.get("tool_call_id")


def _messages(records: list[Record]) -> list[Record]:
    return [*filter(None, map(_message, records))]


def _message(record: Record) -> Record | None:
    parts, content = objects(record.get("parts")), objects(record.get("content"))
    if any("type" in part for part in parts):
        return record
    if any(block.get("type") in _PARTS_OF_SPANS for block in content):
        return record
    message = message_of(_without_langchain(record))
    return _record(message) if message and message.role != "system" else None


def _without_langchain(record: Record) -> Record:
    """LangChain names a role by a type, and has kept calls among further fields."""
    if role := _LANGCHAIN_ROLES.get(str(record.get("type"))):
        record = {name: record[name] for name in record if name != "type"} | {"role": role}
    more = fields(record.get("additional_kwargs"))
    names = ("tool_calls", "function_call", "tool_call_id")
    return record | {name: more[name] for name in names if name in more and not record.get(name)}


def _record(message: Message) -> Record:
    parts: list[Record] = []
    if (text := message.text.whole()) != "":
        parts.append({"type": "text", "content": text})
    calls = {name_of(call.id) or number: call for number, call in enumerate(message.calls)}
    parts += (
        {"type": "tool_call", "id": call.id, "name": call.tool, "arguments": call.args}
        for call in calls.values()  # LangChain has Anthropic's calls twice
    )
    parts += (
        {"type": "tool_call_response", "id": call_id, "response": output, "status": status}
        for output, status, call_id, _ in message.results
    )
    return {"role": message.role, "parts": parts}

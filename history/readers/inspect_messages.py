"""Inspect's own forms of a message, a tool's result and a model's usage."""

import re
from dataclasses import dataclass
from typing import Any, cast

from .api_message import Call, Message, Result
from .content import amount, arguments, fields, objects, text_of
from .replies import Usage
from .source import Record

_REFERENCE = re.compile(r"(?:attachment|tc)://(\w+)")


@dataclass
class Attachments:
    """A sample's long texts, which its events refer to by a hash."""

    texts: Record

    def resolved(self, value: Any) -> Any:
        if type(value) is dict:
            return {name: self.resolved(inner) for name, inner in fields(value).items()}
        if type(value) is list:
            return [*map(self.resolved, cast("list[Any]", value))]
        found = _REFERENCE.fullmatch(value) if type(value) is str else None
        return self.texts.get(found[1], value) if found else value


def reply_of(record: Record) -> Message:
    reply, content = Message("assistant", model=record.get("model")), record.get("content")
    reply.text.add(None if objects(content) else content, record.get("reasoning"))
    for block in objects(content):
        _add_block(reply, block)
    for call in objects(record.get("tool_calls")):
        reply.calls.append(Call(call.get("function"), call.get("arguments"), call.get("id")))
    return reply


def _add_block(reply: Message, block: Record) -> None:
    kind = block.get("type")
    if kind == "text":
        reply.text.add(block.get("text"))
    elif kind == "reasoning":
        thought = None if block.get("redacted") else block.get("reasoning")
        reply.text.add(None, thought or block.get("summary"))
    elif kind == "tool_use":  # which the provider ran
        tool = block.get("name") or block.get("tool_type")
        reply.calls.append(Call(tool, arguments(block.get("arguments")), block.get("id")))
        reply.results.append(result_of(block, "result", "id"))
    else:
        reply.add_other("block", kind)


def result_of(record: Record, output_field: str, id_field: str) -> Result:
    error = record.get("error") or record.get("tool_error")
    texts = (fields(error).get("message", error), text_of(record.get(output_field)))
    output = "\n".join(str(text) for text in texts if text not in (None, ""))
    return Result(output, "error" if error or record.get("failed") else "ok", record.get(id_field))


def usage_of(usage: Any) -> Usage:
    """Older logs count cached tokens in the input for some providers; the total shows which."""
    names = ("input_tokens", "output_tokens", "total_tokens", "total_cost")
    given, output, total, cost = (amount(fields(usage).get(name)) for name in names)
    read, written = (
        amount(fields(usage).get(f"input_tokens_cache_{n}")) for n in ("read", "write")
    )
    if not 0 < total < given + read + written + output:
        given += read + written
    return Usage(given, read, output, max(total - given - output, 0), cost)

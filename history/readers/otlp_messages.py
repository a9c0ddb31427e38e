"""The messages that a model span records: what the model was sent, and what it replied."""

import re
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from ...detectors.text.values import is_unknown
from .api_message import Call, Result
from .content import arguments, clipped, digest, fields, objects, text_of
from .otlp_spans import Attributes
from .replies import ReplyText, name_of
from .source import Record

# Attributes that hold a list of messages, and the prefixes of those that hold one field each.
_INPUT = ("gen_ai.input.messages", "ai.prompt.messages"), ("llm.input_messages", "gen_ai.prompt")
_OUTPUT = ("gen_ai.output.messages",), ("llm.output_messages", "gen_ai.completion")
_FIELD = re.compile(r"(\d{1,6})\.(?:message\.)?(\w+)(?:\.(\d{1,6})\.(?:message_content\.)?(.+))?")

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "developer": "system"}
_CALLS = ("tool_call", "tool-call", "tool_use", "function_call")
_RESULTS = ("tool_call_response", "tool-result", "tool_result", "function_response")
_FINISH_REASONS = ("gen_ai.response.finish_reasons", "ai.response.finishReason")
_IDS = ("call_id", "tool_call_id", "toolCallId", "tool_use_id", "id")


@dataclass
class _Message:
    role: str
    text: ReplyText = field(default_factory=ReplyText)
    has_calls: bool = False
    calls: list[Call] = field(default_factory=list[Call])  # those with a name
    results: list[Result] = field(default_factory=list[Result])
    is_captured: bool = False  # some of its content is there, so content capture is on
    is_hidden: bool = False  # it has a text that was left out


@dataclass(frozen=True)
class Exchange:
    """A request to a model, and the reply."""

    request: int | None  # a digest of its texts; None if it was not recorded
    opening: int | None  # a digest of its first message, which an agent's later requests share
    ends_with_user: bool  # with a user's message that holds no tool's result
    has_history: bool  # the request holds earlier replies
    text: str | None  # None if it was not recorded
    asks_for_calls: bool
    calls: list[Call]
    results: list[Result]  # since the last reply in the request
    last_text: str | None  # of the request


def exchange_in(attributes: Attributes) -> Exchange:
    adk_request = fields(arguments(attributes.get("gcp.vertex.agent.llm_request")))
    request = _records(attributes, *_INPUT) or objects(adk_request.get("contents"))
    sent = [message for message in map(_message, request) if message.role != "system"]
    replies = [*map(_message, _records(attributes, *_OUTPUT) or _other_reply(attributes))]
    latest = [*takewhile(lambda message: message.role != "assistant", reversed(sent))][::-1]
    finished = " ".join(str(attributes.get(name)) for name in _FINISH_REASONS)
    return Exchange(
        request=digest([message.text.whole() for message in sent]) if sent else None,
        opening=digest(sent[0].text.whole()) if sent else None,
        ends_with_user=bool(sent) and sent[-1].role == "user" and not sent[-1].results,
        has_history=any(message.role == "assistant" for message in sent),
        text=_text(replies[0], sent) if replies else None,
        asks_for_calls="tool" in finished or any(reply.has_calls for reply in replies),
        calls=[call for reply in replies for call in reply.calls],
        results=[result for message in latest for result in message.results],
        last_text=(sent[-1].text.whole() or None) if sent else None,
    )


def _text(reply: _Message, sent: list[_Message]) -> str | None:
    """A reply with no text is empty only if its text would have been recorded."""
    is_captured = any(message.is_captured for message in (reply, *sent))
    text = reply.text.whole()
    return text if text or (is_captured and not reply.is_hidden) else None


def _records(
    attributes: Attributes, lists: tuple[str, ...], prefixes: tuple[str, ...]
) -> list[Any]:
    for name in lists:
        if found := objects(arguments(attributes.get(name))):
            return found
    for prefix in prefixes:
        if found := _gathered(attributes, f"{prefix}."):
            return found
    return []


def _gathered(attributes: Attributes, prefix: str) -> list[Record]:
    """
    >>> _gathered({"a.0.role": "user", "a.0.contents.0.message_content.text": "Hi"}, "a.")
    [{'role': 'user', 'contents': [{'text': 'Hi'}]}]
    """
    records: dict[int, Record] = {}
    items: dict[tuple[int, str, int], Record] = {}
    for name, value in attributes.items():
        if name.startswith(prefix) and (found := _FIELD.fullmatch(name, len(prefix))):
            record = records.setdefault(int(found[1]), {})
            if found[3]:
                items.setdefault((int(found[1]), found[2], int(found[3])), {})[found[4]] = value
            else:
                record[found[2]] = value
    for (number, name, _), item in sorted(items.items()):
        records[number][name] = [*objects(records[number].get(name)), item]
    return [records[number] for number in sorted(records)]


def _other_reply(attributes: Attributes) -> list[Record]:
    """As Google ADK or the AI SDK records it."""
    adk_response = fields(arguments(attributes.get("gcp.vertex.agent.llm_response")))
    reply = {
        "content": attributes.get("ai.response.text", attributes.get("ai.response.object")),
        "reasoning": attributes.get("ai.response.reasoning"),
        "tool_calls": arguments(attributes.get("ai.response.toolCalls")),
    }
    if any(value is not None for value in reply.values()):
        return [reply]
    return objects([adk_response.get("content")])


def _message(record: Record) -> _Message:
    role = str(record.get("role")).lower()
    message = _Message(_ROLES.get(role, role))
    content = record.get("parts", record.get("contents", record.get("content")))
    message.is_captured = content == []
    if type(content) is str:  # which may be a list of parts, as JSON
        parts = objects(arguments(content)) if content.startswith('[{"') else []
        content = parts if parts and all(map(_is_part, parts)) else [{"text": content}]
    parts = objects(content)
    if reasoning := record.get("reasoning"):
        parts.append({"type": "reasoning", "text": reasoning})
    parts += (call | {"type": "tool_call"} for call in objects(record.get("tool_calls")))
    for part in parts:
        _add_part(message, part)
    if message.role == "tool" and not message.results:
        output = record.get("content", message.text.whole() or None)
        message.results.append(_result(record | {"output": output}))
    return message


def _is_part(value: Record) -> bool:
    return value.get("type") in ("text", "thinking", "reasoning", *_CALLS, *_RESULTS)


def _add_part(message: _Message, part: Record) -> None:
    kind = part.get("type") or next((name for name in (*_CALLS, *_RESULTS) if part.get(name)), None)
    if kind in _CALLS:
        message.has_calls = True
        call = _call(_flat(part))
        message.is_captured |= call.args is not None
        if call.tool:
            message.calls.append(call)
    elif kind in _RESULTS:
        message.results.append(_result(_flat(part)))
    elif kind in (None, "text", "refusal", "reasoning", "thinking"):
        text = part.get("text", part.get("content", part.get("thinking")))
        if is_unknown(text):
            message.is_hidden = True
            return
        message.is_captured = True
        is_reasoning = kind in ("reasoning", "thinking") or part.get("thought")
        message.text.add(*((None, text) if is_reasoning else (text, None)))
    else:
        message.text.has_more = True


def _flat(part: Record) -> Record:
    """The fields of a call or a result, however they are nested.

    >>> _flat({"tool_call.function.name": "ls"})
    {'name': 'ls'}
    """
    flat = {name.rpartition(".")[2]: value for name, value in part.items()}
    for name in ("function", "function_call", "function_response"):
        flat |= fields(part.get(name))
    return flat


def _call(part: Record) -> Call:
    args = arguments(_field(part, "arguments", "input", "args"))
    tool = name_of(_field(part, "name", "toolName"))
    return Call(tool, None if is_unknown(args) else clipped(args), name_of(_field(part, *_IDS)))


def _result(part: Record) -> Result:
    """Few APIs say that a call succeeded, so a result with no flag has no status."""
    output = _field(part, "output", "response", "result", "content")
    failed = bool(_field(part, "is_error", "isError")) or part.get("status") == "error"
    if fields(output).keys() == {"type", "value"}:  # the AI SDK's
        output, failed = output["value"], str(output["type"]).startswith("error")
    output = None if is_unknown(output) else clipped(text_of(output))
    return Result(output, "error" if failed else None, name_of(_field(part, *_IDS)))


def _field(part: Record, *names: str) -> Any:
    return next((part[name] for name in names if part.get(name) is not None), None)

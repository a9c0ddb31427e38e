"""Messages with a `role` and a `content`: OpenAI Chat, Anthropic Messages and Bedrock Converse.

They are read together, since gateways and agent frameworks mix their blocks and fields.
"""

from .api_message import (
    ANTHROPIC,
    BEDROCK,
    CHAT,
    Call,
    Message,
    Result,
    first_field,
    spelled,
)
from .content import Status, arguments, fields, objects, text_of
from .replies import CALL_BLOCKS, TEXT_BLOCKS, Usage
from .signs import may_hold_a_call
from .source import Record

_ROLES = {"developer": "system", "function": "tool", "ipython": "tool", "model": "assistant"}
_BEDROCK_STATUSES: dict[str, Status] = {"success": "ok", "error": "error"}
_SETTINGS = ("cachePoint", "toolAddition", "toolRemoval")
_ABOUT_NO_CALL = ("content", "tool_calls", "function_call", "tools", "tool_choice")


def chat_message(record: Record) -> Message:
    role = str(record.get("role"))
    message = Message(_ROLES.get(role, role), time=record.get("timestamp"))
    if message.role == "tool":
        message.add_result(CHAT, _tool_message(record))
        return message
    _add_content(message, record.get("content"))
    for call in _listed(arguments(record.get("tool_calls") or record.get("function_call"))):
        message.add_call(CHAT, _call(call))
    if message.calls or message.role == "assistant":
        _add_reply_fields(message, record)
    return message


def _listed(value: object) -> list[Record]:
    return objects(value) or [*filter(None, [fields(value)])]


def _add_reply_fields(message: Message, record: Record) -> None:
    message.role, message.model = "assistant", record.get("model")
    if "usage" in record or "cost" in record:
        message.usage = Usage.of(record.get("usage"), record.get("cost"))
    message.text.add(
        record.get("refusal"), record.get("reasoning_content") or record.get("reasoning")
    )
    for name, value in () if message.calls else record.items():
        is_unread = type(value) in (list, dict) and name not in _ABOUT_NO_CALL
        if is_unread and value and may_hold_a_call(name):
            message.add_other("field", name)


def _call(call: Record) -> Call:
    body = fields(call.get("function") or call.get("custom")) or call
    args = arguments(body["arguments"]) if "arguments" in body else body.get("input")
    return Call(body.get("name"), body.get("args", args), call.get("id"))


def _tool_message(record: Record) -> Result:
    failed = record.get("is_error") or record.get("status") == "error"
    output = text_of(record["content"] or "") if "content" in record else record.get("output")
    call_id = spelled(record, "toolCallId")
    return Result(output, "error" if failed else None, call_id, record.get("name"))


def _add_content(message: Message, content: object) -> None:
    if type(content) not in (list, dict):
        message.text.add(content)
    for block in _listed(content):
        kind = block.get("type")
        if kind in CALL_BLOCKS:
            message.add_call(
                ANTHROPIC, Call(block.get("name"), block.get("input"), block.get("id"))
            )
        elif str(kind).endswith("tool_result"):
            message.add_result(ANTHROPIC, _anthropic_result(block))
        elif kind in TEXT_BLOCKS or (kind is None and block.get("text") is not None):
            message.text.add([block])
        elif kind is None:
            _add_bedrock_block(message, block)
        else:
            message.add_other("block", kind, block)


def _anthropic_result(block: Record) -> Result:
    """A tool that Anthropic runs tells of its failure in the content."""
    content = block.get("content", "")
    inner = fields(content)
    failed = block.get("is_error") or inner.get("error_code") or inner.get("return_code")
    return Result(text_of(content), "error" if failed else "ok", block.get("tool_use_id"))


def _add_bedrock_block(message: Message, block: Record) -> None:
    if use := fields(spelled(block, "toolUse")):
        call = Call(use.get("name"), use.get("input"), spelled(use, "toolUseId"))
        message.add_call(BEDROCK, call)
    elif result := fields(spelled(block, "toolResult")):
        status = _BEDROCK_STATUSES.get(str(result.get("status")))
        output = _bedrock_output(result.get("content"))
        message.add_result(BEDROCK, Result(output, status, spelled(result, "toolUseId")))
    elif reasoning := fields(spelled(block, "reasoningContent")):
        message.text.add(None, fields(spelled(reasoning, "reasoningText")).get("text"))
    elif cited := fields(spelled(block, "citationsContent")):
        message.text.add(cited.get("content"))
    elif (kind := first_field(block)) not in _SETTINGS:
        message.add_other("block", kind, block)


def _bedrock_output(content: object) -> object:
    blocks = objects(content)
    if len(blocks) == 1 and "json" in blocks[0]:
        return blocks[0]["json"]
    return text_of([{"type": first_field(block)} | block for block in blocks] or content)

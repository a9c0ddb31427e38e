"""The items of OpenAI's Responses API. One reply is several: reasoning, text and calls."""

from typing import Any

from .api_chat import chat_message
from .api_message import RESPONSES, Call, Message, Result
from .codex_code_mode import as_one_call, is_script
from .codex_output import result_of
from .content import arguments, fields, objects, text_of
from .source import Record

_RESULT_FIELDS = ("output", "outputs", "result", "results", "tools", "error")
_NOT_ARGUMENTS = (
    *("type", "id", "call_id", "status", "caller", "created_by", "container_id", "execution"),
    *("fingerprint", "pending_safety_checks", "timestamp", "metadata"),
    *("internal_chat_message_metadata_passthrough", *_RESULT_FIELDS),
)
_STREAMED = "response."  # begins the type of each piece, all of which the whole response repeats
_FAILED = ("failed", "error")
_RUN_BY_THE_CLIENT = ("function_call", "custom_tool_call")
_ABOUT_TOOLS = (
    "additional_tools",
    "mcp_list_tools",
    "mcp_approval_request",
    "mcp_approval_response",
)


def item_message(item: Record) -> Message:
    kind = str(item.get("type"))
    if kind == "reasoning":
        message = Message("assistant", is_piece=True)
        message.text.add(None, item.get("content") or item.get("summary"))
    elif kind.endswith("_call") or kind == "program":
        message = Message("assistant", is_piece=True)
        message.add_call(RESPONSES, call := call_of(item))
        if "call_id" not in item and kind not in _RUN_BY_THE_CLIENT:
            message.add_result(RESPONSES, _result(item, call.id))
    elif kind.endswith("_output"):
        message = Message("tool")
        message.add_result(RESPONSES, _result(item, item.get("call_id") or item.get("id")))
    elif "role" in item:
        message = chat_message(item)
    else:
        message = Message("system")
        if kind not in _ABOUT_TOOLS and not kind.startswith(_STREAMED):
            message.add_other("item", kind, item)
    message.time = item.get("timestamp")
    return message


def call_of(item: Record) -> Call:
    tool, args = item.get("name") or item["type"].removesuffix("_call"), _arguments(item)
    if is_script(item):
        tool, args = as_one_call(args)
    return Call(tool, args, item.get("call_id") or item.get("id"))


def _arguments(item: Record) -> Any:
    """Each built-in tool has fields of its own."""
    if "arguments" in item:
        return arguments(item["arguments"])
    if "input" in item or fields(item.get("action")):
        return item.get("input", item.get("action"))
    return {name: item[name] for name in item if item[name] and name not in _NOT_ARGUMENTS} or None


def _result(item: Record, call_id: object) -> Result:
    found = next((item[name] for name in _RESULT_FIELDS if item.get(name) is not None), None)
    if outcomes := [fields(each["outcome"]) for each in objects(found) if "outcome" in each]:
        succeeded = all(outcome.get("exit_code") == 0 for outcome in outcomes)
        return Result(found, "ok" if succeeded else "error", call_id)
    if fields(found).get("type") == "computer_screenshot":
        found = text_of([fields(found) | {"type": "image"}])
    output, status = result_of(found)
    failed = item.get("status") in _FAILED or item.get("error")
    return Result(output, "error" if failed else status, call_id)

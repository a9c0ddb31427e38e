"""The `contents` of Gemini's API, which Vertex AI, ADK and Gemini CLI share."""

from typing import Any, cast

from .api_message import GEMINI, Call, Message, Result, first_field, spelled
from .content import amount, arguments, fields
from .gemini_output import cleaned_output
from .replies import Usage
from .source import Record

_CODE = "code_execution"
_WRAPPERS = ("output", "result", "content", "error")  # a response has to be an object


def content_message(content: Record) -> Message:
    role = content.get("role") or "user"
    message = Message("assistant" if role == "model" else "tool" if role == "function" else role)
    parts: Any = content.get("parts")
    # The SDKs also take a part that is not in a list, and a text that is not in a part.
    for part in cast("list[Any]", parts) if type(parts) is list else filter(None, [parts]):
        _add_part(message, fields(part) or {"text": part})
    if message.calls:
        message.role = "assistant"
    return message


def _add_part(message: Message, part: Record) -> None:
    if call := fields(spelled(part, "functionCall") or spelled(part, "toolCall")):
        args: Any = arguments(call.get("args")) or {}
        message.add_call(GEMINI, Call(_tool(call), args, call.get("id") or None))
    elif answer := fields(spelled(part, "functionResponse") or spelled(part, "toolResponse")):
        message.add_result(GEMINI, _result(answer))
    elif code := fields(spelled(part, "executableCode")):
        message.add_call(GEMINI, Call(_CODE, {"code": code.get("code")}))
    elif ran := fields(spelled(part, "codeExecutionResult")):
        status = "ok" if ran.get("outcome") in ("OUTCOME_OK", 1) else "error"
        message.add_result(GEMINI, Result(ran.get("output") or "", status, tool=_CODE))
    elif (text := part.get("text")) is not None:
        message.text.add(*((None, text) if part.get("thought") else (text, None)))
    else:
        message.add_other("part", first_field(part), part)


def _tool(call: Record) -> object:
    return call.get("name") or spelled(call, "toolType")


def _result(answer: Record) -> Result:
    output: Any = answer.get("response")
    response = fields(output)
    failed = response.get("error") or response.get("isError") or response.get("status") == "error"
    if len(response) == 1:
        output = next((response[name] for name in _WRAPPERS if name in response), output)
    if type(output) is str:
        output, exited = cleaned_output(_tool(answer), output)
        failed = failed or exited
    return Result(output, "error" if failed else None, answer.get("id") or None, _tool(answer))


def gemini_usage(metadata: Record) -> Usage:
    def count(*names: str) -> float:
        return sum(amount(spelled(metadata, f"{name}TokenCount")) for name in names)

    given, output = count("prompt", "toolUsePrompt"), count("candidates", "thoughts")
    return Usage(given, count("cachedContent"), output, max(count("total") - given - output, 0))

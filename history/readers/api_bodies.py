"""The bodies of requests and responses of model APIs."""

from dataclasses import dataclass, field
from typing import Any

from .api_chat import chat_message
from .api_gemini import content_message, gemini_usage
from .api_message import ANTHROPIC, BEDROCK, CHAT, GEMINI, RESPONSES, Message, first_field, spelled
from .api_responses import item_message
from .content import amount, fields, first_object, objects
from .replies import Usage
from .source import Record

_LISTS = {"messages": CHAT, "contents": GEMINI, "input": RESPONSES}


@dataclass
class Body:
    """A request, with the conversation so far, or a response, with the reply."""

    api: str
    messages: list[Message] = field(default_factory=list[Message])
    model: object = None
    id: object = None  # of a response, or of a conversation that the provider keeps
    continues: object = None  # such an id, if the request holds only what came after


def message_of(record: Record) -> Message | None:
    """One message or item, of any API."""
    if "parts" in record and not record.get("content"):
        return content_message(record)
    if "type" in record:
        return item_message(record)
    return chat_message(record) if "role" in record or record.get("tool_calls") else None


def request_of(body: Record) -> Body | None:
    model = body.get("model") or spelled(body, "modelId")
    name = next((name for name in _LISTS if _holds_messages(body, name)), None)
    if name is None:
        return None
    messages = [*map(listed_message, listed_records(body[name]))]
    request = Body(_LISTS[name], messages, model_name(model))
    if request.api == CHAT and not body.keys().isdisjoint(("modelId", "inferenceConfig")):
        request.api = BEDROCK
    if request.api == RESPONSES:
        request.id, request.continues = stored_conversation(body), continued_id(body)
    return request


def stored_conversation(body: Record) -> object:
    """The id of a conversation that OpenAI keeps."""
    return fields(body.get("conversation")).get("id") or body.get("conversation")


def continued_id(body: Record) -> object:
    """The id of what a request continues, if it holds only what came after."""
    return body.get("previous_response_id") or stored_conversation(body)


def listed_records(found: object) -> list[Record]:
    """A request's messages, or the one text that stands for them."""
    return [{"role": "user", "content": found}] if type(found) is str else objects(found)


def listed_message(record: Record) -> Message:
    if (message := message_of(record)) is None:
        message = Message("system")
        message.add_other("message", first_field(record), record)
    return message


def _holds_messages(body: Record, name: str) -> bool:
    found = body.get(name)
    if type(found) is str:
        return name in ("input", "contents") and "model" in body
    if name == "messages" or (name == "contents" and found == []):
        return type(found) is list
    return any(not each.keys().isdisjoint(("role", "parts", "call_id")) for each in objects(found))


def response_of(body: Record) -> Body | None:
    """Only the first choice or candidate is read: it is the one that agents go on with."""
    output, usage = body.get("output"), Usage.of(body.get("usage"), _cost(body))
    time = body.get("created") or body.get("created_at") or spelled(body, "createTime")
    if said := first_object(body.get("choices")).get("message"):
        response = Body(CHAT, [chat_message({"role": "assistant"} | fields(said))])
    elif "candidates" in body or spelled(body, "promptFeedback"):
        response, usage = (
            _gemini_response(body),
            gemini_usage(fields(spelled(body, "usageMetadata"))),
        )
    elif "content" in (said := fields(fields(output).get("message"))):
        response = Body(BEDROCK, [chat_message({"role": "assistant"} | said)])
        usage = _bedrock_usage(fields(body.get("usage")))
    elif body.get("object") == "response" or _has_items(output):
        response = _responses_response(body)
    elif body.get("role") == "assistant" and "stop_reason" in body:
        response = Body(ANTHROPIC, [chat_message(body)])
    else:
        return None
    response.model = body.get("model") or spelled(body, "modelVersion")
    response.id = body.get("id") or spelled(body, "responseId")
    for message in response.messages:
        message.is_response, message.time, message.model = True, time, response.model
    if replies := [message for message in response.messages if message.role == "assistant"]:
        replies[-1].usage = usage
    return response


def _cost(body: Record) -> Any:
    """As OpenRouter and LiteLLM add it."""
    return fields(body.get("usage")).get("cost") or body.get("response_cost")


def _has_items(output: Any) -> bool:
    return any("type" in item and {"role", "call_id"} & item.keys() for item in objects(output))


def _responses_response(body: Record) -> Body:
    messages = [*map(item_message, objects(body.get("output")))]
    if error := body.get("error"):
        messages.append(failure(error))
    elif not messages and body.get("status") not in ("in_progress", "queued"):
        messages.append(Message("assistant"))
    return Body(RESPONSES, messages)


def _gemini_response(body: Record) -> Body:
    """It may be one chunk of a stream; the others have the same id."""
    candidate = first_object(body.get("candidates"))
    message = content_message(fields(candidate.get("content")) | {"role": "model"})
    message.is_piece, message.api = True, GEMINI
    message.error = spelled(fields(spelled(body, "promptFeedback")), "blockReason")
    if spelled(candidate, "finishReason") == "MALFORMED_FUNCTION_CALL":
        message.error = spelled(candidate, "finishMessage") or "MALFORMED_FUNCTION_CALL"
    return Body(GEMINI, [message])


def _bedrock_usage(usage: Record) -> Usage:
    names = ("input", "cacheReadInput", "cacheWriteInput", "output")
    given, read, written, output = (amount(spelled(usage, f"{name}Tokens")) for name in names)
    return Usage(given + read + written, read, output)


def failure(error: Any) -> Message:
    return Message("assistant", error=fields(error).get("message") or error, is_response=True)


def model_name(model: object) -> object:
    """Bedrock may give an ARN, which ends with the name."""
    return model.rpartition("/")[2] if type(model) is str and model.startswith("arn:") else model

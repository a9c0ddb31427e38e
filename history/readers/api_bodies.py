"""The bodies of requests and responses of model APIs, and the log records that hold them."""

from dataclasses import dataclass, field
from typing import Any

from .api_chat import chat_message
from .api_gemini import content_message, gemini_usage
from .api_message import ANTHROPIC, BEDROCK, CHAT, GEMINI, RESPONSES, Message, spelled
from .api_responses import item_message
from .content import amount, arguments, fields, first_object, objects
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
    found = body[name]
    records = [{"role": "user", "content": found}] if type(found) is str else objects(found)
    request = Body(_LISTS[name], [*filter(None, map(message_of, records))], _model_name(model))
    if request.api == CHAT and not body.keys().isdisjoint(("modelId", "inferenceConfig")):
        request.api = BEDROCK
    if request.api == RESPONSES:
        request.id = fields(body.get("conversation")).get("id") or body.get("conversation")
        request.continues = body.get("previous_response_id") or request.id
    return request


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
        messages.append(_failure(error))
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


def _failure(error: Any) -> Message:
    return Message("assistant", error=fields(error).get("message") or error, is_response=True)


def _model_name(model: object) -> object:
    """Bedrock may give an ARN, which ends with the name."""
    return model.rpartition("/")[2] if type(model) is str and model.startswith("arn:") else model


def bodies_in(record: Record) -> tuple[Body | None, Body | None]:
    """The request and the response in a record of a log. It may also be just one of the two."""
    asked, answered = _request_holders(record), _response_holders(record)
    request = next(filter(None, map(request_of, asked)), None)
    is_message = "role" in record  # an Anthropic response looks just like one
    response = next(filter(None, map(response_of, answered[is_message:])), None)
    errors = (each.get("error") or each.get("errorCode") for each in answered)
    if request and not response and (error := next(filter(None, errors), None)):
        response = Body(request.api, [_failure(error)])
    if "modelId" in record and fields(record.get("input")):
        request = _bedrock_invocation(record, request)
    for message in response.messages if response else ():
        message.time = message.time or record.get("timestamp")
        message.model = message.model or _model_name(record.get("modelId"))
    return request, response


def _bedrock_invocation(record: Record, request: Body | None) -> Body:
    """A record of Bedrock's log. It may hold no conversation, or leave a large body out."""
    messages = request.messages if request else []
    if any(fields(record.get(side)).get(f"{side}BodyS3Path") for side in ("input", "output")):
        messages.append(Message("system", unknown=["body that is stored apart, in S3"]))
    return Body(BEDROCK, messages, _model_name(record["modelId"]))


def _request_holders(record: Record) -> list[Record]:
    request, logged = record.get("request"), fields(record.get("input")).get("inputBodyJson")
    inner = (request, record.get("body"), fields(request).get("body"), logged)
    return [record, *(fields(arguments(each)) for each in inner if each)]


def _response_holders(record: Record) -> list[Record]:
    response = record.get("response")
    logged = arguments(fields(record.get("output")).get("outputBodyJson"))
    inner = (response, fields(response).get("body"), _anthropic_stream(objects(logged)) or logged)
    return [record, *(fields(arguments(each)) for each in inner if each)]


def _anthropic_stream(chunks: list[Record]) -> Record:
    """The whole response. Bedrock logs a streamed one chunk by chunk."""
    response: Record = {}
    blocks: dict[str, Record] = {}
    for chunk in chunks:
        index, delta = str(chunk.get("index")), fields(chunk.get("delta"))
        if chunk.get("type") == "message_start":
            response = {"stop_reason": None} | fields(chunk.get("message"))
        elif chunk.get("type") == "message_delta":
            response["usage"] = fields(response.get("usage")) | fields(chunk.get("usage"))
        elif "content_block" in chunk:
            blocks[index] = dict(fields(chunk["content_block"]))
        elif index in blocks:
            for name in delta.keys() & {"text", "thinking", "partial_json"}:
                blocks[index][name] = f"{blocks[index].get(name, '')}{delta[name]}"
    for block in blocks.values():
        if text := block.pop("partial_json", None):
            block["input"] = arguments(text)
    return response and response | {"content": [*blocks.values()]}

"""The records in which gateways, batches and Bedrock log requests and responses."""

from .api_bodies import Body, failure, model_name, request_of, response_of
from .api_message import BEDROCK, Message
from .api_streams import joined
from .content import arguments, fields
from .source import Record


def bodies_in(record: Record) -> tuple[Body | None, Body | None]:
    """The request and the response in a record of a log. It may also be just one of the two."""
    asked, answered = _request_holders(record), _response_holders(record)
    request = next(filter(None, map(request_of, asked)), None)
    is_message = "role" in record  # an Anthropic response looks just like one
    response = next(filter(None, map(response_of, answered[is_message:])), None)
    errors = (each.get("error") or each.get("errorCode") for each in answered)
    if request and not response and (error := next(filter(None, errors), None)):
        response = Body(request.api, [failure(error)])
    if "modelId" in record and fields(record.get("input")):
        request = _bedrock_invocation(record, request)
    for message in response.messages if response else ():
        message.time = message.time or record.get("timestamp")
        message.model = message.model or model_name(record.get("modelId"))
    return request, response


def _bedrock_invocation(record: Record, request: Body | None) -> Body:
    """A record of Bedrock's log. It may hold no conversation, or leave a large body out."""
    messages = request.messages if request else []
    if any(fields(record.get(side)).get(f"{side}BodyS3Path") for side in ("input", "output")):
        messages.append(Message("system", unknown=["body that is stored apart, in S3"]))
    return Body(BEDROCK, messages, model_name(record["modelId"]))


def _request_holders(record: Record) -> list[Record]:
    request, logged = record.get("request"), fields(record.get("input")).get("inputBodyJson")
    inner = (request, record.get("body"), fields(request).get("body"), logged)
    return [record, *(fields(arguments(each)) for each in inner if each)]


def _response_holders(record: Record) -> list[Record]:
    response, logged = record.get("response"), fields(record.get("output")).get("outputBodyJson")
    inner = map(arguments, filter(None, (response, fields(response).get("body"), logged)))
    return [record, *(fields(each) or joined(each) for each in inner)]

"""Spans in OTLP/JSON."""

import json

from loopwarden.detectors import Warden
from loopwarden.history.readers.otlp_events import SpanEvents
from loopwarden.history.readers.otlp_spans import spans_from_json
from loopwarden.schemas import load_policy

ROOT = "f" * 16
TRACE = "5b8efff798038103d269b633813fc60c"
START = 1_800_000_000 * 10**9


def span(number, attributes, trace=TRACE, **fields):
    """It starts `number` seconds into its trace. Attributes that are None are left out."""
    return {
        "traceId": trace,
        "spanId": f"{number:016x}",
        "startTimeUnixNano": str(START + number * 10**9),
        "attributes": pairs(attributes),
    } | fields


def tool_span(number, session="s", args='{"q": "x"}', more=(), **fields):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.conversation.id": session,
        "gen_ai.tool.name": "search",
        "gen_ai.tool.call.arguments": args,
    }
    return span(number, attributes | dict(more), **fields)


def server_span(number, session=None, args=None, **fields):
    """As an MCP server writes it."""
    return tool_span(number, session, args, {"mcp.method.name": "tools/call"}, kind=2, **fields)


def under(number):
    return {"parentSpanId": f"{number:016x}"}


def message(role, said):
    part = {"type": "text", "content": said} if isinstance(said, str) else said
    return {"role": role, "parts": [part]}


def chat(number, sent=(), reply=None, session="s", tokens=10, parent=ROOT, **fields):
    """`sent` alternates between the user and the model."""
    request = [message(("user", "assistant")[n % 2], said) for n, said in enumerate(sent)]
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.conversation.id": session,
        "gen_ai.input.messages": json.dumps(request) if sent else None,
        "gen_ai.output.messages": reply and json.dumps([message("assistant", reply)]),
        "gen_ai.usage.input_tokens": tokens,
    }
    parent = f"{parent:016x}" if isinstance(parent, int) else parent
    return span(number, attributes, parentSpanId=parent, **fields)


def read(*batches):
    """The events of lists of spans, or of whole exports. Each is sent twice, as after a timeout."""
    reader, events = SpanEvents(), []
    for batch in batches:
        spans = spans_from_json(batch if isinstance(batch, dict) else export(*batch))
        events += reader.read(spans).events
        assert reader.read(spans).events == []
    return events + reader.finish().events


def actions(events):
    """What the default policy decides."""
    warden = Warden(load_policy("default"))
    return [decision.action for event in events for decision in warden.judge(event)]


def export(*spans, resource=None):
    source = {"resource": {"attributes": pairs(resource or {})}, "scopeSpans": [{"spans": spans}]}
    return {"resourceSpans": [source]}


def pairs(attributes):
    return [{"key": k, "value": _value(v)} for k, v in attributes.items() if v is not None]


def _value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [_value(item) for item in value]}}
    if isinstance(value, int):
        return {"intValue": str(value)}
    return {"doubleValue" if isinstance(value, float) else "stringValue": value}

"""Spans in OTLP/JSON."""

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


def tool_span(number, session="s", args='{"q": "x"}', **fields):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.conversation.id": session,
        "gen_ai.tool.name": "search",
        "gen_ai.tool.call.arguments": args,
    }
    return span(number, attributes, **fields)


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

"""A Langfuse observation as a span. Its metadata keeps the attributes of the span that it was."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from . import otlp_dialects as dialects
from .api_message import spelled
from .content import amount, fields, seconds
from .langfuse_messages import decoded, reply_of, request_in
from .otlp_messages import exchange_in
from .otlp_spans import Attributes, Span
from .signs import call_field_in
from .source import Record, Source

_BEFORE_TOOL = re.compile(r"^(?:running tool: |execute_tool |ai\.toolCall )")
_CACHE_READ = re.compile(r"cache_?read|cached", re.IGNORECASE)


def spans_of(
    observations: Iterable[Record], sessions: Mapping[str, object], source: Source
) -> list[Span]:
    """`sessions` has the session of each trace that names one."""
    pairs = [(each, _span(each, sessions)) for each in observations]
    with_tools = {span.trace_id for _, span in pairs if dialects.is_tool_call(span)}
    for observation, span in pairs:
        if dialects.is_model_call(span):
            _add_messages(observation, span.attributes)
            is_only_record = span.trace_id not in with_tools
            if is_only_record and _has_unread_call(observation, span.attributes):
                source.miss("generation with a call in an unknown form")
    return [span for _, span in pairs]


def _span(observation: Record, sessions: Mapping[str, object]) -> Span:
    trace_id, metadata = str(spelled(observation, "traceId")), _metadata(observation)
    failed = observation.get("level") == "ERROR"
    span = Span(
        trace_id,
        str(observation["id"]),
        str(spelled(observation, "parentObservationId") or ""),
        str(observation.get("name") or ""),
        _nanoseconds(spelled(observation, "startTime")),
        _nanoseconds(spelled(observation, "endTime")),
        str(spelled(observation, "statusMessage") or "") if failed else None,
        _attributes(metadata),
        _group(metadata, "resourceAttributes"),
    )
    session = spelled(observation, "sessionId") or sessions.get(trace_id)
    session = session or dialects.named_session(span) or metadata.get("thread_id")
    found = {"gen_ai.conversation.id": session} | _by_kind(observation, span)
    span.attributes |= {name: value for name, value in found.items() if value is not None}
    return span


def _by_kind(observation: Record, span: Span) -> Attributes:
    """Before Langfuse had the types TOOL and AGENT, a call was a SPAN or even a GENERATION."""
    kind, name = observation["type"], _BEFORE_TOOL.sub("", span.name)
    if kind == "TOOL" or dialects.is_tool_call(span) or (kind == "SPAN" and name != span.name):
        tool = dialects.tool_of(span)
        return {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name if tool == span.name else tool,
            "gen_ai.tool.call.arguments": decoded(observation.get("input")),
            "gen_ai.tool.call.result": decoded(observation.get("output")),
        }
    if kind == "AGENT":
        return {"gen_ai.operation.name": "invoke_agent"}
    if kind == "GENERATION" or dialects.is_model_call(span):
        model = observation.get("model") or spelled(observation, "providedModelName")
        return {"llm.request.type": "chat", "gen_ai.response.model": model} | _usage(observation)
    return {}


def _metadata(observation: Record) -> Record:
    return fields(decoded(observation.get("metadata")))


def _attributes(metadata: Record) -> Attributes:
    """LangChain's integration puts its own fields at the top, as older versions did attributes."""
    of_langchain = {
        "gen_ai.agent.name": metadata.get("lc_agent_name"),
        "llm.provider": metadata.get("ls_provider"),
    }
    return of_langchain | _group(metadata, "attributes") | metadata


def _group(metadata: Record, name: str) -> Attributes:
    """It is one object, or in newer exports a field for each attribute."""
    prefix = f"{name}."
    flat = {key.removeprefix(prefix): metadata[key] for key in metadata if key.startswith(prefix)}
    return fields(decoded(metadata.get(name))) | flat


def _usage(observation: Record) -> Attributes:
    """Langfuse counts each kind of token apart, so its `input` leaves out the cached ones."""
    details, older = fields(decoded(spelled(observation, "usageDetails"))), _older(observation)
    counts = {name: amount(count) for name, count in (details or older).items()}
    given, output = (sum(counts[k] for k in counts if word in k) for word in ("input", "output"))
    if 0 < counts.get("total", 0) < given + output:  # the sender did not count them apart
        given, output = counts.get("input"), counts.get("output")
    cost = fields(decoded(spelled(observation, "costDetails"))).get("total")
    cost = cost or spelled(observation, "totalCost") or spelled(observation, "calculatedTotalCost")
    cached = [count for name, count in counts.items() if _CACHE_READ.search(name)]
    usage = {
        "gen_ai.usage.input_tokens": given,
        "gen_ai.usage.cache_read.input_tokens": max(cached, default=0),
        "gen_ai.usage.output_tokens": output,
        "llm.token_count.total": counts.get("total"),
        "llm.cost.total": amount(cost),
    }
    return {name: value for name, value in usage.items() if value}


def _older(observation: Record) -> Record:
    usage = fields(observation.get("usage"))
    if usage.get("unit") not in (None, "TOKENS"):
        return {}
    names = {"input": "promptTokens", "output": "completionTokens", "total": "totalTokens"}
    return {
        kind: usage.get(kind) or spelled(observation, f"{kind}Usage") or spelled(observation, name)
        for kind, name in names.items()
    }


def _add_messages(observation: Record, attributes: Attributes) -> None:
    """Where the attributes have none: theirs are in a known form."""
    known = exchange_in(attributes)
    if known.request is None:
        attributes["gen_ai.input.messages"] = request_in(observation.get("input"))
    if known.text is None and not known.calls:
        attributes["gen_ai.output.messages"] = reply_of(observation.get("output"))


def _has_unread_call(observation: Record, attributes: Attributes) -> bool:
    has_a_call = call_field_in(decoded(observation.get("output")))
    return bool(has_a_call) and not exchange_in(attributes).calls


def _nanoseconds(time: Any) -> int:
    return round((seconds(time) or 0) * 1e6) * 1000

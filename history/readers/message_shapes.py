"""A format for each model API. One reader serves all, so this only decides the name."""

from contextlib import suppress

from .api_bodies import Body, message_of
from .api_logs import bodies_in
from .api_message import ANTHROPIC, BEDROCK, CHAT, GEMINI, RESPONSES
from .messages import Messages
from .source import Format, Record

_CONTENT = ("content", "parts", "tool_calls", "function_call")


def _bodies(record: Record) -> list[Body]:
    """A bare message stands for a request that holds only it."""
    with suppress(TypeError):  # it is nested too deep
        if bodies := [*filter(None, bodies_in(record))]:
            return bodies
        is_item = "call_id" in record or str(record.get("type")).endswith("_call")
        has_content = "role" in record and not record.keys().isdisjoint(_CONTENT)
        if (is_item or has_content) and (message := message_of(record)):
            return [Body(GEMINI if "parts" in record else CHAT, [message])]
    return []


def _format(api: str) -> Format:
    def recognises(record: Record) -> bool:
        return any(message.api == api for body in _bodies(record) for message in body.messages)

    def resembles(record: Record) -> bool:
        return any(body.api == api and _is_chat(body) for body in _bodies(record))

    return Format(api, recognises, lambda source: Messages(source, api).events(), resembles)


def _is_chat(body: Body) -> bool:
    return any(message.role != "system" for message in body.messages)


FORMATS = tuple(map(_format, (ANTHROPIC, BEDROCK, GEMINI, RESPONSES, CHAT)))

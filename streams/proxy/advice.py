"""Adds a message to the end of a request, and leaves every other byte as it was."""

import json
import re

import orjson

from .apis import Api

_BETWEEN_VALUES = re.compile(r"[\s:,]*")
_decode_at = json.JSONDecoder().raw_decode


def with_advice(body: bytes, api: Api, advice: str) -> bytes:
    """
    >>> from .apis.chat import Chat
    >>> with_advice(b'{"n": 1.0, "messages": [ {} ] }', Chat(), "Stop")
    b'{"n": 1.0, "messages": [ {} ,{"role":"user","content":"Stop"}] }'
    """
    text = body.decode(errors="surrogateescape")
    start, end = _span_of(api.list_name, text)
    if text[start] == "[":
        earlier = text[start + 1 : end - 1]
    else:  # one text, which stands for a message
        earlier = _json(api.user_message("*")).replace('"*"', text[start:end])
    messages = f"{earlier}{',' if earlier.strip() else ''}{_json(api.user_message(advice))}"
    return f"{text[:start]}[{messages}]{text[end:]}".encode(errors="surrogateescape")


def _json(value: object) -> str:
    return orjson.dumps(value).decode()


def _span_of(name: str, text: str) -> tuple[int, int]:
    """Where the value of that field of a JSON object begins and ends."""
    key, start, end = None, 0, text.index("{") + 1
    while key != name:
        key, _, end = _next_value(text, end)
        _, start, end = _next_value(text, end)
    return start, end


def _next_value(text: str, position: int) -> tuple[object, int, int]:
    start = between.end() if (between := _BETWEEN_VALUES.match(text, position)) else position
    value, end = _decode_at(text, start)
    return value, start, end

"""A response that was logged as it was streamed, put together again."""

import re
from collections import defaultdict
from collections.abc import Iterable

from .content import arguments, fields, first_object, objects
from .source import Record

_DATA = re.compile(r"^data:(.*)", re.MULTILINE)


def joined(stream: object) -> Record:
    r"""The body that a list of chunks, or a text of server-sent events, stands for.

    >>> joined('data: {"type": "response.completed", "response": {"id": "r"}}\n\ndata: [DONE]')
    {'id': 'r'}
    """
    chunks = objects([*map(arguments, _DATA.findall(stream))] if type(stream) is str else stream)
    if any("choices" in chunk for chunk in chunks):
        return _chat(chunks)
    if any("candidates" in chunk for chunk in chunks):
        return _gemini(chunks)
    return fields(_latest(chunks).get("response")) or _anthropic(chunks)


def _latest(pieces: Iterable[Record]) -> Record:
    """The last value that each field was given."""
    return {name: value for piece in pieces for name, value in piece.items() if value}


def _text(pieces: Iterable[Record], name: str) -> str:
    return "".join(str(piece.get(name) or "") for piece in pieces)


def _chat(chunks: list[Record]) -> Record:
    choices = (choice for chunk in chunks for choice in objects(chunk.get("choices")))
    deltas = [fields(choice.get("delta")) for choice in choices if not choice.get("index")]
    calls = defaultdict[str, list[Record]](list)
    for delta in deltas:
        for piece in objects(delta.get("tool_calls")):
            calls[str(piece.get("index"))].append(piece | fields(piece.get("function")))
    message: Record = {name: _text(deltas, name) for name in ("content", "reasoning_content")}
    message["tool_calls"] = [
        {"id": _latest(pieces).get("id"), "name": _latest(pieces).get("name")}
        | {"arguments": _text(pieces, "arguments")}
        for pieces in calls.values()
    ]
    return _latest(chunks) | {"choices": [{"message": message}]}


def _gemini(chunks: list[Record]) -> Record:
    candidates = [first_object(chunk.get("candidates")) for chunk in chunks]
    parts = [p for each in candidates for p in objects(fields(each.get("content")).get("parts"))]
    whole = [
        {"text": _text((part for part in parts if part.get("thought")), "text"), "thought": True},
        {"text": _text((part for part in parts if not part.get("thought")), "text")},
        *(part for part in parts if part.get("text") is None),
    ]
    return _latest(chunks) | {"candidates": [_latest(candidates) | {"content": {"parts": whole}}]}


def _anthropic(chunks: list[Record]) -> Record:
    response: Record = {}
    pieces = defaultdict[str, list[Record]](list)  # of each block
    for chunk in chunks:
        if chunk.get("type") == "message_start":
            response = {"stop_reason": None} | fields(chunk.get("message"))
        elif chunk.get("type") == "message_delta":
            response["usage"] = fields(response.get("usage")) | _latest(
                [fields(chunk.get("usage"))]
            )
        elif piece := fields(chunk.get("content_block") or chunk.get("delta")):
            pieces[str(chunk.get("index"))].append(piece)
    return response and response | {"content": [*map(_anthropic_block, pieces.values())]}


def _anthropic_block(pieces: list[Record]) -> Record:
    texts = {name: _text(pieces, name) for name in ("text", "thinking")}
    given = _text(pieces, "partial_json")
    return pieces[0] | _latest([texts, {"input": arguments(given)}])

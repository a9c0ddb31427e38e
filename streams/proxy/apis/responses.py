"""OpenAI's Responses."""

import re
import time
from collections.abc import Iterator
from uuid import uuid4

from ....history.readers.api_streams import ResponsesStream, Stream
from ....history.readers.content import Record, amount
from ....history.readers.replies import Usage
from .api import Api


class Responses(Api):
    path = re.compile(r"/responses/?$")
    list_name = "input"
    stream = ResponsesStream
    stores_replies = True
    last_events = ("response.completed", "response.incomplete", "response.failed")

    def user_message(self, text: str) -> Record:
        content = [{"type": "input_text", "text": text}]
        return {"type": "message", "role": "user", "content": content}

    def reply(self, text: str, model: str) -> Record:
        message = {"type": "message", "id": f"msg_{uuid4().hex}", "role": "assistant"}
        return {
            "id": f"resp_{uuid4().hex}",
            "object": "response",
            "created_at": int(time.time()),
            "status": "completed",
            "model": model,
            "output": [message | {"status": "completed", "content": [_part(text)]}],
            "error": None,
            "incomplete_details": None,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": _usage(Usage()),
        }

    def can_end(self, stream: Stream) -> bool:
        """Not amid reasoning, which would lack its encrypted content."""
        return stream.is_only_text and stream.last.get("type") == "response.output_text.delta"

    def last_chunks(self, stream: Stream, reply: Record, usage: Usage) -> Iterator[Record]:
        assert isinstance(stream, ResponsesStream)
        first = int(amount(stream.last.get("sequence_number"))) + bool(stream.last)
        for number, (kind, chunk) in enumerate(_events(stream, reply, usage), first):
            yield {"type": f"response.{kind}", "sequence_number": number} | chunk


def _events(stream: ResponsesStream, reply: Record, usage: Usage) -> Iterator[tuple[str, Record]]:
    last, ours = stream.last, reply["output"][0]
    added = ours["content"][0]["text"]
    part = _part(stream.open_text + added)
    item = ours | {"id": last.get("item_id", ours["id"]), "content": [part]}
    of_item = {"output_index": last.get("output_index", len(stream.items))}
    of_part = of_item | {"item_id": item["id"], "content_index": last.get("content_index", 0)}
    if not last:
        unfinished = {"status": "in_progress"}
        yield "created", {"response": reply | unfinished | {"output": [], "usage": None}}
        yield "output_item.added", of_item | {"item": item | unfinished | {"content": []}}
        yield "content_part.added", of_part | {"part": _part("")}
    yield "output_text.delta", of_part | {"delta": added, "logprobs": []}
    yield "output_text.done", of_part | {"text": part["text"], "logprobs": []}
    yield "content_part.done", of_part | {"part": part}
    yield "output_item.done", of_item | {"item": item}
    done = {"status": "completed", "output": [*stream.items, item], "usage": _usage(usage)}
    yield "completed", {"response": reply | stream.response | done}


def _part(text: str) -> Record:
    return {"type": "output_text", "text": text, "annotations": []}


def _usage(usage: Usage) -> Record:
    given, output = int(usage.input), int(usage.output)
    return {
        "input_tokens": given,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens": output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": given + output,
    }

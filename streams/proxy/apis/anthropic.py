"""Anthropic's Messages."""

import re
from collections.abc import Iterator
from uuid import uuid4

from ....history.readers.api_streams import AnthropicStream, Stream
from ....history.readers.content import Record, fields
from ....history.readers.replies import Usage
from .api import Api


class Anthropic(Api):
    path = re.compile(r"/messages/?$")
    list_name = "messages"
    stream = AnthropicStream
    last_events = ("message_stop",)

    def reply(self, text: str, model: str) -> Record:
        return {
            "id": f"msg_{uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [{"type": "text", "text": text}],
            "stop_reason": "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": 0, "output_tokens": 0},
        }

    def can_end(self, stream: Stream) -> bool:
        """Not amid thinking, which would lack its signature."""
        return stream.is_only_text and fields(stream.last.get("delta")).get("type") == "text_delta"

    def last_chunks(self, stream: Stream, reply: Record, usage: Usage) -> Iterator[Record]:
        block = {"index": stream.last.get("index", 0)}
        if not stream.last:
            yield {"type": "message_start", "message": reply | {"content": [], "stop_reason": None}}
            empty = {"type": "text", "text": ""}
            yield {"type": "content_block_start", "content_block": empty} | block
        delta = reply["content"][0] | {"type": "text_delta"}
        yield {"type": "content_block_delta", "delta": delta} | block
        yield {"type": "content_block_stop"} | block
        yield {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn", "stop_sequence": None},
            "usage": {"output_tokens": int(usage.output)},
        }
        yield {"type": "message_stop"}

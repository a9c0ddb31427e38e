"""OpenAI's Chat Completions."""

import re
import time
from collections.abc import Iterator
from uuid import uuid4

from ....history.readers.api_streams import ChatStream, Stream
from ....history.readers.content import Record, fields, first_object
from ....history.readers.replies import Usage
from .api import Api


class Chat(Api):
    path = re.compile(r"/chat/completions/?$")
    list_name = "messages"
    stream = ChatStream
    end_marker = b"data: [DONE]\n\n"

    def reply(self, text: str, model: str) -> Record:
        message = {"role": "assistant", "content": text}
        return {
            "id": f"chatcmpl-{uuid4().hex}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": model,
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": _usage(Usage()),
        }

    def can_end(self, stream: Stream) -> bool:
        """Not amid Anthropic's thinking, as LiteLLM passes it on: it would lack its signature."""
        delta = fields(first_object(stream.last.get("choices")).get("delta"))
        return stream.is_only_text and not delta.get("thinking_blocks")

    def last_chunks(self, stream: Stream, reply: Record, usage: Usage) -> Iterator[Record]:
        head = {name: stream.last.get(name, reply[name]) for name in ("id", "created", "model")}
        head["object"] = "chat.completion.chunk"
        message = reply["choices"][0]["message"]
        delta = {"content": message["content"]} if stream.last else message
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        finish: Record = {"index": 0, "delta": {}, "finish_reason": "stop"}
        yield head | {"choices": [finish], "usage": _usage(usage)}


def _usage(usage: Usage) -> Record:
    given, output = int(usage.input), int(usage.output)
    return {"prompt_tokens": given, "completion_tokens": output, "total_tokens": given + output}

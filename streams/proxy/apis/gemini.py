"""Gemini's `generateContent`, at Google AI or Vertex AI."""

import re
from collections.abc import Iterator, Mapping
from uuid import uuid4

from ....history.readers.api_streams import GeminiStream, Stream
from ....history.readers.content import Record
from ....history.readers.replies import Usage
from .api import Api


class Gemini(Api):
    path = re.compile(r":(?:generate|streamGenerate)Content$")
    list_name = "contents"
    stream = GeminiStream

    def model(self, path: str, body: Record) -> object:
        return path.rpartition(":")[0].rpartition("/")[2]

    def is_streamed(self, path: str, body: Record) -> bool:
        return path.endswith(":streamGenerateContent")

    def sends_events(self, query: Mapping[str, str]) -> bool:
        return "sse" in (query.get("alt"), query.get("$alt"))

    def user_message(self, text: str) -> Record:
        return {"role": "user", "parts": [{"text": text}]}

    def reply(self, text: str, model: str) -> Record:
        content = {"role": "model", "parts": [{"text": text}]}
        return {
            "candidates": [{"index": 0, "content": content, "finishReason": "STOP"}],
            "usageMetadata": _usage(Usage()),
            "modelVersion": model,
            "responseId": uuid4().hex,
        }

    def last_chunks(self, stream: Stream, reply: Record, usage: Usage) -> Iterator[Record]:
        same = {name: stream.last.get(name, reply[name]) for name in ("modelVersion", "responseId")}
        yield reply | same | {"usageMetadata": _usage(usage)}


def _usage(usage: Usage) -> Record:
    given, output = int(usage.input), int(usage.output)
    counts = {"prompt": given, "candidates": output, "total": given + output}
    return {f"{name}TokenCount": count for name, count in counts.items()}

"""What the scripted model's APIs share. They are written apart from Loopwarden's readers."""

import json
import uuid
from typing import Any, NamedTuple


class Call(NamedTuple):
    tool: str
    args: Any  # a text is the input of a custom tool of the Responses API; in Chat, it goes as is
    namespace: str | None = None

    @property
    def arguments(self):
        return self.args if isinstance(self.args, str) else json.dumps(self.args)


class Usage(NamedTuple):
    input: int
    output: int


def new_id(prefix):
    return prefix + uuid.uuid4().hex


def pieces(text):
    size = len(text) // 3 + 1
    return [text[start : start + size] for start in range(0, len(text), size)]


def event(data, end="\n"):
    name = f"event: {data['type']}{end}" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}{end}{end}"


class Api:
    """Answers one request. In each API, `said` is the request's text less its calls and results,
    and `whole` and `stream` put a reply's parts, which are texts and calls, on the wire.
    """

    ID_PREFIX = ""

    def __init__(self, path, request):
        self.path, self.request, self.id = path, request, new_id(self.ID_PREFIX)
        self.model, self.streams = request.get("model"), bool(request.get("stream"))

"""A response that comes as a stream of chunks, put together again."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from io import StringIO

from .content import arguments, fields, first_object, objects
from .source import Record

_DATA = re.compile(r"^data:(.*)", re.MULTILINE)


def joined(stream: object) -> Record:
    r"""The body that a list of chunks, or a text of server-sent events, stands for.

    >>> joined('data: {"type": "response.completed", "response": {"id": "r"}}\n\ndata: [DONE]')
    {'id': 'r'}
    """
    chunks = objects([*map(arguments, _DATA.findall(stream))] if type(stream) is str else stream)
    kinds = {"choices": ChatStream, "candidates": GeminiStream, "response": ResponsesStream}
    found = (kind for name, kind in kinds.items() if any(name in chunk for chunk in chunks))
    whole = next(found, AnthropicStream)()
    for chunk in chunks:
        whole.add(chunk)
    return whole.body()


class _Pieces:
    """An object that comes in pieces. Texts are joined; any other field keeps its last value."""

    def __init__(self, *texts: str) -> None:
        self.fields: Record = {}
        self._names, self._texts = texts, defaultdict[str, StringIO](StringIO)

    def add(self, piece: Record) -> str:
        """Returns the text that the piece adds."""
        added = ""
        for name, value in piece.items():
            if name in self._names and type(value) is str:
                self._texts[name].write(value)
                added += value
            elif value or name not in self.fields:
                self.fields[name] = value
        return added

    def whole(self) -> Record:
        return self.fields | {name: text.getvalue() for name, text in self._texts.items()}


class Stream(ABC):
    """It keeps no chunks, so it takes little more memory than the reply."""

    def __init__(self) -> None:
        self.last: Record = {}  # chunk
        self.is_only_text = True  # so far: there is no call, and no second choice

    def add(self, chunk: Record) -> str:
        """Returns what the chunk adds to the reply's text or reasoning."""
        self.last = chunk
        return self._take(chunk)

    @abstractmethod
    def _take(self, chunk: Record) -> str: ...

    @abstractmethod
    def body(self) -> Record:
        """The response so far, as if it had not been streamed."""


class ChatStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._response = _Pieces()
        self._message = _Pieces("content", "reasoning_content", "reasoning", "refusal")
        self._calls = defaultdict[str, _Pieces](lambda: _Pieces("arguments"))

    def _take(self, chunk: Record) -> str:
        self._response.add(chunk)
        choices = objects(chunk.get("choices"))
        deltas = [fields(choice.get("delta")) for choice in choices if not choice.get("index")]
        for delta in deltas:
            for piece in objects(delta.get("tool_calls")):
                self._calls[str(piece.get("index"))].add(piece | fields(piece.get("function")))
        self.is_only_text &= len(deltas) == len(choices) and not self._calls
        return "".join(map(self._message.add, deltas))

    def body(self) -> Record:
        calls = [
            {"id": call.get("id"), "name": call.get("name"), "arguments": call.get("arguments", "")}
            for call in map(_Pieces.whole, self._calls.values())
        ]
        message = self._message.whole() | {"role": "assistant", "tool_calls": calls}
        return self._response.whole() | {"choices": [{"message": message}]}


class GeminiStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._response, self._candidate = _Pieces(), _Pieces()
        self._thought, self._text = _Pieces("text"), _Pieces("text")
        self._others: list[Record] = []  # parts

    def _take(self, chunk: Record) -> str:
        candidate, added = first_object(chunk.get("candidates")), ""
        self._response.add(chunk)
        self._candidate.add(candidate)
        for part in objects(fields(candidate.get("content")).get("parts")):
            if part.get("text") is None:
                self._others.append(part)
            else:
                added += (self._thought if part.get("thought") else self._text).add(part)
        self.is_only_text &= not self._others and len(objects(chunk.get("candidates"))) < 2
        return added

    def body(self) -> Record:
        parts = [*filter(None, (self._thought.whole(), self._text.whole())), *self._others]
        candidate = self._candidate.whole() | {"content": {"parts": parts}}
        return self._response.whole() | {"candidates": [candidate]}


class AnthropicStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._response: Record = {}
        self._usage = _Pieces()
        self._blocks = defaultdict[str, _Pieces](
            lambda: _Pieces("text", "thinking", "partial_json")
        )

    def _take(self, chunk: Record) -> str:
        if chunk.get("type") == "message_start":
            self._response = {"stop_reason": None} | fields(chunk.get("message"))
            self._usage.add(fields(self._response.get("usage")))
        elif chunk.get("type") == "message_delta":
            self._usage.add(fields(chunk.get("usage")))
        elif piece := fields(chunk.get("content_block") or chunk.get("delta")):
            block = self._blocks[str(chunk.get("index"))]
            added = block.add(piece | {"type": block.fields.get("type", piece.get("type"))})
            self.is_only_text &= block.fields["type"] != "tool_use"
            return "" if "partial_json" in piece else added
        return ""

    def body(self) -> Record:
        blocks = [*map(_Pieces.whole, self._blocks.values())]
        for block in blocks:
            if given := block.pop("partial_json", None):
                block["input"] = arguments(given)
        return self._response and self._response | {"content": blocks, "usage": self._usage.whole()}


class ResponsesStream(Stream):
    """The last chunk repeats the whole response, though some servers leave its items out."""

    def __init__(self) -> None:
        super().__init__()
        self.response: Record = {}
        self.items: list[Record] = []  # that are complete
        self._open = _Pieces("delta")  # the text of the item after those

    @property
    def open_text(self) -> str:
        return self._open.whole().get("delta", "")

    def _take(self, chunk: Record) -> str:
        kind, item = str(chunk.get("type")), fields(chunk.get("item"))
        self.response = self.response | fields(chunk.get("response"))
        self.is_only_text &= "call_id" not in item
        if kind == "response.output_item.done":
            self.items.append(item)
            self._open = _Pieces("delta")
        return self._open.add(chunk) if kind.endswith("_text.delta") else ""

    def body(self) -> Record:
        unfinished = [{"role": "assistant", "content": text} for text in [self.open_text] if text]
        items = self.response.get("output") or [*self.items, *unfinished]
        return self.response | {"output": items} if items else self.response

"""One form for the messages of every model API. The `api_` modules are pure: no files, no state."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from .content import Status
from .replies import ReplyText, Usage
from .signs import may_hold_a_call
from .source import Record

CHAT, RESPONSES = "openai-chat", "openai-responses"
ANTHROPIC, BEDROCK, GEMINI = "anthropic-messages", "bedrock-converse", "gemini-contents"


class Call(NamedTuple):
    tool: object
    args: Any
    id: object = None


class Result(NamedTuple):
    output: Any
    status: Status = None
    call_id: object = None
    tool: object = None  # tells apart the results of calls that have no ids


@dataclass
class Message:
    """A model's message holds results too, where the provider ran its calls."""

    role: object  # "system", "user", "assistant", "tool", or an unknown one as it was found
    text: ReplyText = field(default_factory=ReplyText)
    calls: list[Call] = field(default_factory=list[Call])
    results: list[Result] = field(default_factory=list[Result])
    unknown: list[str] = field(default_factory=list[str])  # what may be calls, and was not read
    api: str | None = None  # in whose form its calls and results are written
    is_piece: bool = False  # of a reply that comes as several messages
    is_response: bool = False  # as the API returned it, and not as a later request repeats it
    error: Any = None  # if the request failed
    time: object = None
    model: object = None
    usage: Usage = field(default_factory=Usage)

    @property
    def visible_text(self) -> str:
        return "\n".join(self.text.visible)

    def add_call(self, api: str, call: Call) -> None:
        self.calls.append(call)
        self.api = api

    def add_result(self, api: str, result: Result) -> None:
        self.results.append(result)
        self.api = api

    def add_other(self, noun: str, kind: object, value: Any = None) -> None:
        """Content that is no text, call or result: an image, or something unknown."""
        self.text.has_more = True
        if may_hold_a_call(kind, value):
            self.unknown.append(f"{noun} of the unknown kind {kind!r:.60}")

    def is_continued_by(self, other: "Message") -> bool:
        """Whether the two are one reply. Only further calls follow one that awaits its result."""
        is_waiting = len(self.calls) > len(self.results)
        in_pieces = other.role == "assistant" and (self.is_piece or other.is_piece)
        return in_pieces and (bool(other.calls) or not is_waiting or other.api == GEMINI)

    def extend(self, piece: "Message") -> None:
        self.text.add(piece.text)
        self.calls += piece.calls
        self.results += piece.results
        self.is_piece, self.error = piece.is_piece, piece.error or self.error
        self.time, self.model = piece.time or self.time, piece.model or self.model
        self.usage = self.usage if piece.usage == Usage() else piece.usage


def as_one_reply(pieces: Iterable[Message]) -> Message:
    whole = Message("assistant")
    for piece in pieces:
        whole.extend(piece)
    return whole


def spelled(record: Record, camel_case: str) -> Any:
    """A field that the API spells in camelCase, and some of its SDKs in snake_case."""
    value = record.get(camel_case)
    return record.get(_snake_case(camel_case)) if value is None else value


@cache
def _snake_case(name: str) -> str:
    return re.sub(r"[A-Z]", r"_\g<0>", name).lower()


def first_field(block: Record) -> str | None:
    """The kind of a block that is an object with one field set."""
    return next((name for name, value in block.items() if value is not None), None)

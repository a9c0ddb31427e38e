"""What the proxy has to know of an API, beyond how to read it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping

import orjson

from ....history.readers.api_streams import Stream
from ....history.readers.content import Record
from ....history.readers.replies import Usage


class Api(ABC):
    path: re.Pattern[str]
    list_name: str  # the request's field that holds the conversation
    stream: type[Stream]
    last_events: tuple[str, ...] = ()  # after one of these types, a client may hang up
    end_marker = b""
    stores_replies = False

    def model(self, path: str, body: Record) -> object:
        return body.get("model")

    def is_streamed(self, path: str, body: Record) -> bool:
        return body.get("stream") is True

    def sends_events(self, query: Mapping[str, str]) -> bool:
        """Whether a stream is one of server-sent events, and not a JSON list."""
        return True

    def user_message(self, text: str) -> Record:
        return {"role": "user", "content": text}

    @abstractmethod
    def reply(self, text: str, model: str) -> Record:
        """The body of a final reply that has only this text, and has cost nothing."""

    @abstractmethod
    def last_chunks(self, stream: Stream, reply: Record, usage: Usage) -> Iterator[Record]:
        """What adds the text of such a reply to a stream, and ends it. It may not have begun."""

    def can_end(self, stream: Stream) -> bool:
        """Whether the client would be left with a reply that it can send back later."""
        return stream.is_only_text

    def ending(self, stream: Stream, reply: Record, usage: Usage) -> bytes:
        """`last_chunks` as server-sent events."""
        return b"".join(map(_event, self.last_chunks(stream, reply, usage))) + self.end_marker


def _event(chunk: Record) -> bytes:
    name = f"event: {chunk['type']}\n" if "type" in chunk else ""
    return b"%bdata: %b\n\n" % (name.encode(), orjson.dumps(chunk))

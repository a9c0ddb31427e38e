"""Digests by which a reply is recognised when a later request repeats it, or refers to it.

    call       the id of one of its calls, if that is like no other
    place      all that came before it, and its calls
    content    what it says: this still holds when the history has been cut or rewritten
    response   the id under which OpenAI keeps it
    quote      a line that may open another conversation: a sub-agent's task, or a summary

Each includes the session's id, if the request gives one.
"""

import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from ...history.readers.api_message import Call, Message
from ...history.readers.content import digest, fields

_UNIQUE_ID = re.compile(r"(?!.*:\d+$).{16,400}")  # not call_1, nor functions.read_file:1
_TEXT_END = 64  # characters
_SHORTEST_QUOTE, _QUOTE_END = 16, 48  # a program may put words of its own before a quote
_MOST_KEYS = 256  # of one kind


def unique_id(call: Call) -> str | None:
    return call.id if type(call.id) is str and _UNIQUE_ID.fullmatch(call.id) else None


def message_digest(message: Message) -> int:
    return digest(message.visible_text, [result.output for result in message.results])


class Keys(NamedTuple):
    session: str | None

    def calls(self, reply: Message) -> list[int]:
        ids = filter(None, map(unique_id, reply.calls[:_MOST_KEYS]))
        return [digest("call", self.session, each) for each in ids]

    def place(self, reply: Message, history: int) -> int:
        return digest("place", self.session, history, _calls(reply))

    def content(self, reply: Message, message_before: int) -> int:
        """Among all conversations with no id, a reply alone is too common."""
        said = _calls(reply) or "".join(reply.visible_text.split())[-_TEXT_END:]
        return digest("content", self.session or message_before, said)

    def response(self, response_id: object) -> int:
        return digest("response", self.session, response_id)

    def tasks(self, reply: Message) -> list[int]:
        values = (value for call in reply.calls for value in fields(call.args).values())
        return self.quotes(value for value in values if type(value) is str)

    def quotes(self, texts: Iterable[str]) -> list[int]:
        """For the longest line of each text."""
        return self._lines(max(_first_lines(text), key=len) for text in texts)

    def quoted_in(self, texts: list[str]) -> list[int]:
        return self._lines(line for text in reversed(texts) for line in _first_lines(text))

    def _lines(self, lines: Iterable[str]) -> list[int]:
        ends = (line.strip()[-_QUOTE_END:] for line in lines if len(line) >= _SHORTEST_QUOTE)
        return [digest("quote", self.session, end) for end in islice(ends, _MOST_KEYS)]


def _first_lines(text: str) -> list[str]:
    return text.split("\n", _MOST_KEYS)[:_MOST_KEYS]


def _calls(reply: Message) -> list[object]:
    """Without unique ids, since a client may have made those up."""
    return [(call.tool, call.args, None if unique_id(call) else call.id) for call in reply.calls]

"""Digests by which a reply is recognised when a later request repeats it, or refers to it.

Exact keys:

    call       the id of one of its calls, if that is like no other
    place      what it says, and all that came before it
    response   the id under which OpenAI keeps it

Loose keys hold when the client has cut or rewritten something. Two more kinds recognise a reply in
the opening of another conversation: a `task` that one of its calls gave, or a line of a `summary`.

Each key includes the session's id, if the request gives one.
"""

import re
from itertools import islice
from typing import NamedTuple

from ...history.readers.api_message import Call, Message
from ...history.readers.content import digest, fields
from .conversation import OBSERVATION, Before

_UNIQUE_ID = re.compile(r"(?!.*:\d+$).{16,400}")  # not call_1, nor functions.read_file:1
_TEXT_END = 64  # characters
_SHORTEST_QUOTE, _QUOTE_END = 16, 48  # a program may put words of its own before a summary
_MOST_KEYS = 256  # of one kind


def unique_id(call: Call) -> str | None:
    return call.id if type(call.id) is str and _UNIQUE_ID.fullmatch(call.id) else None


class Keys(NamedTuple):
    session: str | None

    def calls(self, reply: Message) -> list[int]:
        ids = filter(None, map(unique_id, reply.calls[:_MOST_KEYS]))
        return [digest("call", self.session, each) for each in ids]

    def place(self, reply: Message, before: Before) -> int:
        return digest("place", self.session, before.history, _said(reply))

    def response(self, response_id: object) -> int:
        return digest("response", self.session, response_id)

    def loose(self, reply: Message, before: Before) -> list[int]:
        """Among all conversations with no id, what a reply says is too common by itself."""
        said = _said(reply)
        keys = [digest("content", self.session or before.last_message, said)]
        if not reply.calls:  # a chat may drop the calls that led to it, or add to its text
            keys.append(digest("answer", self.session, before.first_prompt, said))
            keys.append(digest("position", self.session, before.history))
        return keys

    def task(self, prompt: str) -> int:
        return digest("task", self.session, prompt.strip())

    def tasks(self, reply: Message) -> list[int]:
        values = (value for call in reply.calls for value in fields(call.args).values())
        texts = (value for value in values if type(value) is str and len(value) >= _SHORTEST_QUOTE)
        return [*map(self.task, islice(texts, _MOST_KEYS))]

    def summary(self, reply: Message) -> list[int]:
        return self.summary_lines([max(_first_lines(reply.visible_text), key=len)])

    def summary_lines(self, texts: list[str]) -> list[int]:
        lines = (line.strip() for text in reversed(texts) for line in _first_lines(text))
        ends = (line[-_QUOTE_END:] for line in lines if len(line) >= _SHORTEST_QUOTE)
        return [digest("summary", self.session, end) for end in islice(ends, _MOST_KEYS)]


def _first_lines(text: str) -> list[str]:
    return text.split("\n", _MOST_KEYS)[:_MOST_KEYS]


def _said(reply: Message) -> object:
    """Its calls, without the unique ids that a client may have made up, or else its text's end."""
    calls = [(call.tool, call.args, None if unique_id(call) else call.id) for call in reply.calls]
    return calls or "".join(reply.visible_text.partition(OBSERVATION)[0].split())[-_TEXT_END:]

"""The messages of a request. They are parsed from the end, and only as far as they are needed."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

import orjson
from xxhash import xxh3_64_intdigest

from ...history.readers.api_bodies import continued_id, listed_message, listed_records
from ...history.readers.api_message import Call, Message, Result, as_one_reply, spelled
from ...history.readers.api_speakers import call_in_text, is_from_a_person, sign_of_calls
from ...history.readers.content import Record, digest, fields, texts_of
from ..web import Refusal
from .apis import Api

OBSERVATION = "\nObservation:"  # some agents add the result to the reply that asked for it

_TOOL_IN_TEXT = "action"
_SYSTEM_START = 200  # characters; further on, a system prompt may hold the date or the state
_MAY_BE_A_CALL = re.compile(r"```|</\w+>|\}\s*$|^Action\b", re.MULTILINE)


class Before(NamedTuple):
    """Digests of what comes before a reply."""

    history: int  # all of it
    last_message: int
    first_prompt: int


@dataclass
class Step:
    """A reply of the model, and the messages between it and the next."""

    reply: Message
    after: list[Message]
    start: int = 0  # the position of the reply's first message

    @property
    def is_answered(self) -> bool:
        return bool(self.after or self._call_in_text())

    @property
    def has_results(self) -> bool:
        return any(message.results for message in self.after)

    @property
    def prompts(self) -> list[Message]:
        """What follows the reply in the user's role, unless it is a known notice or a result."""
        return [each for each in self.after if is_from_a_person(each) and not sign_of_calls(each)]

    def answered_calls(self) -> list[tuple[Call, Result]]:
        calls, results = self.reply.calls, defaultdict[str, deque[Result]](deque)
        ids = {str(call.id) for call in calls if call.id}
        for result in (result for message in self.after for result in message.results):
            call_id = str(result.call_id)
            results[call_id if call_id in ids else str(result.tool)].append(result)
        found = ((call, results[str(call.id)] or results[str(call.tool)]) for call in calls)
        return [(call, own.popleft()) for call, own in found if own] or self._call_in_text()

    def _call_in_text(self) -> list[tuple[Call, Result]]:
        """The call of an agent that has its own syntax for them, such as ReAct's."""
        said, _, output = self.reply.visible_text.partition(OBSERVATION)
        if self.after and sign_of_calls(self.after[0]):
            output = self.after[0].visible_text
        if not (output and _MAY_BE_A_CALL.search(said)):
            return []
        return [(Call(_TOOL_IN_TEXT, call_in_text(said)), Result(output.strip()))]


class Conversation:
    def __init__(self, body: Record, api: Api) -> None:
        self._body, self._records = body, listed_records(body.get(api.list_name))
        self._parsed: dict[int, Message] = {}
        self._before: dict[int, Before] = {}
        self.continues, self.end = continued_id(body), len(self._records)
        if not (self._records or self.continues):
            raise Refusal(400, f"it has no `{api.list_name}`")

    @property
    def has_tools(self) -> bool:
        """Codex's code mode lists them in its first item."""
        holders = (self._body, *self._records[:1])
        return any(each.get("tools") or each.get("functions") for each in holders)

    @cached_property
    def opening(self) -> list[Message]:
        """What comes before the first reply."""
        messages = map(self._message, range(self.end))
        return [*takewhile(lambda message: message.role != "assistant", messages)]

    @cached_property
    def first_prompts(self) -> list[str]:
        return self._opening_texts("user")

    @cached_property
    def system_prompt(self) -> str:
        """How its longest part begins, which tells one kind of agent from another."""
        body = self._body
        parts = fields(spelled(body, "systemInstruction")).get("parts")
        texts = texts_of(body.get("system") or body.get("instructions") or parts or "")
        return max(texts + self._opening_texts("system"), key=len)[:_SYSTEM_START]

    def steps(self, end: int) -> Iterator[Step]:
        """Those before that position, the latest first. The opening belongs to none."""
        pieces, after, start = list[Message](), list[Message](), 0  # both lists run backwards
        for position, message in self._backwards(end):
            if pieces and not self._is_continued(position, pieces[-1]):
                yield Step(as_one_reply(pieces[::-1]), after[::-1], start)
                pieces, after = [], []
            (pieces if message.role == "assistant" else after).append(message)
            start = position
        if pieces:
            yield Step(as_one_reply(pieces[::-1]), after[::-1], start)

    def last_before(self, position: int) -> Message:
        return next((message for _, message in self._backwards(position)), Message("system"))

    def before(self, position: int) -> Before:
        if position not in self._before:
            last, history = self.last_before(position), orjson.dumps(self._records[:position])
            self._before[position] = Before(
                xxh3_64_intdigest(history),
                digest(last.visible_text, [result.output for result in last.results]),
                digest(self.first_prompts[-1:]),
            )
        return self._before[position]

    def digest_of(self, prompts: list[Message]) -> int:
        """Of the last step's prompts, with their images. 0 if there are none."""
        media = self._records[-len(prompts) :] if any(p.text.has_more for p in prompts) else None
        return digest([each.visible_text for each in prompts], media) if prompts else 0

    def _opening_texts(self, role: str) -> list[str]:
        return [text for each in self.opening if each.role == role for text in each.text.visible]

    def _is_continued(self, position: int, later: Message) -> bool:
        """Google's SDKs keep each chunk of a streamed reply as a message."""
        message, is_gemini = self._message(position), "parts" in self._records[position]
        return message.role == "assistant" and (is_gemini or message.is_continued_by(later))

    def _backwards(self, end: int) -> Iterator[tuple[int, Message]]:
        messages = ((position, self._message(position)) for position in reversed(range(end)))
        return (each for each in messages if each[1].role != "system")

    def _message(self, position: int) -> Message:
        if position not in self._parsed:
            self._parsed[position] = listed_message(self._records[position])
        return self._parsed[position]

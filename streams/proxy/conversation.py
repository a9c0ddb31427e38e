"""The messages of a request. They are parsed from the end, and only as far as they are needed."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

import orjson
from xxhash import xxh3_64_intdigest

from ...history.readers.api_bodies import continued_id, listed_message, listed_records
from ...history.readers.api_message import Call, Message, Result, as_one_reply, spelled
from ...history.readers.api_speakers import call_in_text, is_from_a_person, sign_of_calls
from ...history.readers.content import Record, digest, fields, texts_of
from ..web import Refusal
from .apis import Api

_ASKS_FOR_A_SUMMARY = re.compile(
    r"\b(?:summar|compact|condens|compress)\w*\b.{0,80}\b(?:conversation|history|session|so far)\b"
    r"|\b(?:conversation|history|context)\b.{0,80}\b(?:summar|compact)|<state_snapshot>",
    re.IGNORECASE | re.DOTALL,
)
_ASKED_WITHIN = 1000  # characters
_ROLE_WITHIN = 200  # further on, a system prompt may hold the date or the state
_OBSERVATION = "\nObservation:"  # some agents add the result to the reply that asked for it
_TOOL_IN_TEXT = "action"


@dataclass
class Step:
    """A reply of the model, and the messages between it and the next."""

    reply: Message
    after: list[Message]
    start: int = 0  # the position of the reply's first message

    def answered_calls(self) -> list[tuple[Call, Result]]:
        ids = {str(call.id) for call in self.reply.calls if call.id}
        results = defaultdict[str, deque[Result]](deque)
        for result in (result for message in self.after for result in message.results):
            call_id = str(result.call_id)
            results[call_id if call_id in ids else str(result.tool)].append(result)
        found = (
            (call, results[str(call.id)] or results[str(call.tool)]) for call in self.reply.calls
        )
        return [(call, own.popleft()) for call, own in found if own] or self._call_in_text()

    def _call_in_text(self) -> list[tuple[Call, Result]]:
        """The call of an agent that has its own syntax for them, such as ReAct's."""
        said, _, output = self.reply.visible_text.partition(_OBSERVATION)
        if self.after and sign_of_calls(self.after[0]):
            output = self.after[0].visible_text
        elif not (output and sign_of_calls(self.reply)):
            return []
        return [(Call(_TOOL_IN_TEXT, call_in_text(said)), Result(output.strip()))]

    @property
    def is_answered(self) -> bool:
        return bool(self.after or self._call_in_text())

    @property
    def has_results(self) -> bool:
        return any(message.results for message in self.after)

    @property
    def prompt(self) -> str | None:
        """What follows the reply in the user's role, unless it is a known notice or a result."""
        spoken = [
            m.visible_text for m in self.after if is_from_a_person(m) and not sign_of_calls(m)
        ]
        return "\n".join(spoken) if spoken else None


class Conversation:
    def __init__(self, body: Record, api: Api) -> None:
        self.continues = continued_id(body)
        self.has_tools = bool(body.get("tools") or body.get("functions"))
        self._body, self._records = body, listed_records(body.get(api.list_name))
        if not (self._records or self.continues):
            raise Refusal(400, f"it has no `{api.list_name}`")
        self._parsed: dict[int, Message] = {}

    def __len__(self) -> int:
        return len(self._records)

    def steps(self) -> Iterator[Step]:
        """The latest first. What comes before the first reply belongs to none."""
        pieces, after, start = list[Message](), list[Message](), 0  # both lists run backwards
        for position, message in self._backwards(len(self)):
            if pieces and not self._is_continued(position, pieces[-1]):
                yield Step(as_one_reply(pieces[::-1]), after[::-1], start)
                pieces, after = [], []
            (pieces if message.role == "assistant" else after).append(message)
            start = position
        if pieces:
            yield Step(as_one_reply(pieces[::-1]), after[::-1], start)

    def forget_from(self, position: int) -> None:
        del self._records[position:]

    def opening(self) -> list[Message]:
        """What comes before the first reply."""
        messages = map(self._message, range(len(self)))
        return [*takewhile(lambda message: message.role != "assistant", messages)]

    def first_prompts(self) -> list[str]:
        return self._opening_texts("user")

    def last_before(self, position: int) -> Message:
        return next((message for _, message in self._backwards(position)), Message("system"))

    def digest_before(self, position: int) -> int:
        return xxh3_64_intdigest(orjson.dumps(self._records[:position]))

    def asks_for_a_summary(self) -> bool:
        last = self.last_before(len(self))
        texts = last.text.visible if last.role == "user" and not sign_of_calls(last) else ()
        texts = [*texts] if self.has_tools else [*texts, self._system_prompt()]
        return any(_ASKS_FOR_A_SUMMARY.search(text, 0, _ASKED_WITHIN) for text in texts)

    def role(self) -> int:
        """A digest that tells one kind of agent from another."""
        return digest(self._system_prompt())

    def _system_prompt(self) -> str:
        """How its longest part begins."""
        body = self._body
        parts = fields(spelled(body, "systemInstruction")).get("parts")
        texts = texts_of(body.get("system") or body.get("instructions") or parts or "")
        return max(texts + self._opening_texts("system"), key=len)[:_ROLE_WITHIN]

    def _opening_texts(self, role: str) -> list[str]:
        return [text for each in self.opening() if each.role == role for text in each.text.visible]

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

"""An agent's requests and a model's replies, in Chat Completions, for the proxy's benchmark."""

import random
import secrets
from collections import deque
from string import ascii_lowercase
from typing import Any

import orjson

MODEL = "gpt-4.1"
PATH = "/v1/chat/completions"
KEY = f"sk-{secrets.token_hex(16)}"
HEADERS = {"Content-Type": "application/json", "Authorization": f"Bearer {KEY}"}
DONE = b"data: [DONE]\n\n"

Record = dict[str, Any]

_WORDS = ["".join(random.choices(ascii_lowercase, k=random.randint(2, 9))) for _ in range(5000)]
_LINES = (
    '    {} = {}.{}("{}", limit={number})',
    "src/{}/{}.py:{number}: def {}(self, {}):",
    "tests/test_{}.py::test_{}_{}[{}] PASSED",
    "\t# {} {} the {} of {}",
)
_SYSTEM = "You are a coding agent. Work through the task with your tools, one step at a time."
_PARAMETERS = {"type": "object", "properties": {"command": {"type": "string"}}}
_TOOL = {"name": "bash", "description": "Run a shell command.", "parameters": _PARAMETERS}
_USAGE = {"prompt_tokens": 1000, "completion_tokens": 20, "total_tokens": 1020}
_OUTPUT_BYTES = 2000


def words(count: int) -> list[str]:
    return random.choices(_WORDS, k=count)


def listing(size: int) -> str:
    """Like a tool's output, with the quotes and line breaks that JSON must escape."""
    lines = []
    while size > 0:
        lines.append(random.choice(_LINES).format(*words(4), number=random.randrange(1000)))
        size -= len(lines[-1]) + 3  # allowing for escapes
    return "\n".join(lines)


def new_call() -> Record:
    command = "grep -rn -C5 {} src/{}/{} tests/{}".format(*words(4))
    function = {"name": "bash", "arguments": orjson.dumps({"command": command}).decode()}
    return {"id": f"call_{secrets.token_hex(12)}", "type": "function", "function": function}


class Completion:
    """One reply, whole or as the events of a stream."""

    def __init__(self) -> None:
        self._head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": 1, "model": MODEL}

    def whole(self, call: Record) -> bytes:
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls"}
        fields = {"object": "chat.completion", "choices": [choice], "usage": _USAGE}
        return orjson.dumps(self._head | fields)

    def events(self, call: Record) -> list[bytes]:
        named = call | {"index": 0, "function": call["function"] | {"arguments": ""}}
        arguments = {"index": 0, "function": {"arguments": call["function"]["arguments"]}}
        return [
            self.delta({"role": "assistant", "content": None, "tool_calls": [named]}),
            self.delta({"tool_calls": [arguments]}),
            *self.ending("tool_calls"),
        ]

    def delta(self, delta: Record, reason: str | None = None) -> bytes:
        return self._event({"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]})

    def ending(self, reason: str) -> list[bytes]:
        return [self.delta({}, reason), self._event({"choices": [], "usage": _USAGE}), DONE]

    def _event(self, fields: Record) -> bytes:
        chunk = self._head | {"object": "chat.completion.chunk"} | fields
        return b"data: " + orjson.dumps(chunk) + b"\n\n"


def call_in(reply: bytes, is_streamed: bool) -> Record:
    if not is_streamed:
        return orjson.loads(reply)["choices"][0]["message"]["tool_calls"][0]
    events = reply.removesuffix(DONE).split(b"data: ")[1:]
    deltas = [choice["delta"] for event in events for choice in orjson.loads(event)["choices"]]
    pieces = [piece for delta in deltas for piece in delta.get("tool_calls") or ()]
    arguments = "".join(piece["function"].get("arguments") or "" for piece in pieces)
    function = {"name": pieces[0]["function"]["name"], "arguments": arguments}
    return {"id": pieces[0]["id"], "type": "function", "function": function}


def _request(prompt: str, steps: list[Record], is_streamed: bool) -> bytes:
    opening = [{"role": "system", "content": _SYSTEM}, {"role": "user", "content": prompt}]
    body = {"model": MODEL, "messages": opening + steps}
    streaming = {"stream": True, "stream_options": {"include_usage": True}} if is_streamed else {}
    return orjson.dumps(body | {"tools": [{"type": "function", "function": _TOOL}]} | streaming)


class Agent:
    """Opens with a short prompt. Each later request has about `size` bytes of history, which ends
    with the last reply and its result; the oldest step makes room for those.
    """

    def __init__(self, size: int, is_streamed: bool = True) -> None:
        self.size, self.is_streamed = size, is_streamed
        self.requests = 0
        self.answered: list[str] = []  # the ids of the model's calls whose results were sent
        self._prompt = "Find out why {} {} fails in {}, and mend it.".format(*words(3))
        self._call: Record | None = None
        self._steps = deque[list[Record]]()

    @property
    def sessions(self) -> int:
        return 1

    def request(self) -> bytes:
        self.requests += 1
        if self._call:
            self._answer(self._call)
        messages = [message for step in self._steps for message in step]
        return _request(self._prompt, messages, self.is_streamed)

    def read(self, reply: bytes) -> None:
        self._call = call_in(reply, self.is_streamed)

    def _answer(self, call: Record) -> None:
        if not self.answered:
            self._invent_history()
        self._steps.popleft()
        self._steps.append(self._step(call))
        self.answered.append(call["id"])

    def _invent_history(self) -> None:
        room = self.size - len(_request(self._prompt, [], self.is_streamed))
        while room > _OUTPUT_BYTES / 2:  # so as to end on the step nearest to the size
            self._steps.append(self._step(new_call()))
            room -= len(orjson.dumps(self._steps[-1]))

    def _step(self, call: Record) -> list[Record]:
        output = listing(min(_OUTPUT_BYTES, self.size * 5 // 8))
        return [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": output},
        ]


class LongPrompts(Agent):
    """Each request is a new session, with one prompt of about `size` bytes."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self._document = listing(size)

    @property
    def sessions(self) -> int:
        return self.requests

    def request(self) -> bytes:
        self.requests += 1
        question = "What do {} and {} do in this code?".format(*words(2))
        return _request(f"{question}\n\n{self._document}", [], self.is_streamed)

"""What a model's reply says and what it used, in the spellings of the providers' APIs."""

import re
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from .content import amount, clipped, fields, objects
from .source import Record

CALL_BLOCKS = ("tool_use", "server_tool_use", "mcp_tool_use")

_VISIBLE = ("text", "input_text", "output_text", "refusal")
_REASONING = ("thinking", "reasoning", "reasoning_text", "summary_text", "redacted_thinking")
TEXT_BLOCKS = (*_VISIBLE, *_REASONING)
_THINKING = re.compile(r"\s*<(think(?:ing)?)>(.*?)</\1>", re.DOTALL)
_CACHE_READS = ("cache_read_input_tokens", "cache_read_tokens")
_CACHE_WRITES = ("cache_creation_input_tokens", "cache_creation_tokens")


@dataclass
class ReplyText:
    """The text of one reply, gathered from pieces. A piece that comes again counts once.

    >>> text = ReplyText()
    >>> text.add("<think>It may be the path.</think>Let me look.", reasoning="It may be the path.")
    >>> text.whole()
    'Let me look.\\nIt may be the path.'
    """

    visible: dict[str, None] = field(default_factory=dict[str, None])
    reasoning: dict[str, None] = field(default_factory=dict[str, None])
    has_more: bool = False  # than text and calls: an image, say
    unknown: list[Record] = field(default_factory=list[Record])  # blocks of other kinds

    def add(self, content: Any, reasoning: Any = None) -> None:
        """Each is a text or a list of content blocks. `content` may also be a ReplyText."""
        for value, pieces in ((content, self.visible), (reasoning, self.reasoning)):
            if type(value) is str:
                self._add_text(value, pieces)
            elif type(value) is list:
                self._add_blocks(objects(value), pieces)
            elif type(value) is ReplyText:
                self.visible |= value.visible
                self.reasoning |= value.reasoning
                self.has_more |= value.has_more
            elif value:
                self.has_more = True

    def whole(self) -> str | None:
        """None if the reply has no text and yet is not empty."""
        text = "\n".join((*self.visible, *self.reasoning))
        return None if self.has_more and not text else clipped(text)

    def _add_blocks(self, blocks: list[Record], pieces: dict[str, None]) -> None:
        for block in blocks:
            kind = block.get("type", "text" if "text" in block else None)
            if kind in _VISIBLE:
                self._add_text(block.get("text", block.get(kind)), pieces)
            elif kind in _REASONING:
                self._add_text(block.get("text", block.get(kind)), self.reasoning)
            elif kind not in CALL_BLOCKS:
                self.has_more = True
                if not str(kind).endswith("tool_result"):  # of a tool that the provider ran
                    self.unknown.append(block)

    def _add_text(self, text: object, pieces: dict[str, None]) -> None:
        if type(text) is not str:
            return
        if thinking := _THINKING.match(text):
            text = text[thinking.end() :]
            if thought := thinking[2].strip():
                self.reasoning[thought] = None
        if text := text.strip():
            pieces[text] = None


class Usage(Struct, frozen=True):
    """Zero stands for what is not recorded: agents also write a cost of 0 for a price they lack."""

    input: float = 0  # with the cached tokens
    cached: float = 0
    output: float = 0
    other: float = 0  # what a total holds beyond input and output
    cost_usd: float = 0

    @classmethod
    def of(cls, usage: Any, cost_usd: Any = None) -> "Usage":
        """In OpenAI's names or in Anthropic's, which count the cache apart from the input.

        >>> Usage.of({"input_tokens": 10, "cache_read_input_tokens": 80}).event_fields()
        {'input_tokens': 90, 'cached_input_tokens': 80}
        """
        usage = fields(usage)

        def counts(*names: str) -> list[float]:
            return [amount(usage.get(name)) for name in names]

        if "prompt_tokens" in usage:
            given, output = counts("prompt_tokens", "completion_tokens")
        else:
            given = sum(counts("input_tokens", *_CACHE_READS, *_CACHE_WRITES))
            output = amount(usage.get("output_tokens"))
        details = fields(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
        cached = counts("cached_tokens", "cached_input_tokens", *_CACHE_READS)
        other = max(amount(usage.get("total_tokens")) - given - output, 0)
        most_cached = max(amount(details.get("cached_tokens")), *cached)
        return cls(given, most_cached, output, other, amount(cost_usd))

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    def since(self, earlier: "Usage") -> "Usage":
        """The growth of a running total."""
        pairs = zip(astuple(self), astuple(earlier), strict=True)
        return Usage(*(max(now - before, 0) for now, before in pairs))

    def part(self, parts: int) -> "Usage":
        """One of so many equal parts, in whole tokens."""
        given, cached, output, other = (count // parts for count in astuple(self)[:-1])
        return Usage(given, cached, output, other, self.cost_usd / parts)

    def event_fields(self) -> Record:
        counts = {
            "input_tokens": int(self.input),
            "cached_input_tokens": int(self.cached),
            "output_tokens": int(self.output),
            "tokens": int(self.other and self.input + self.output + self.other),
            "cost_usd": self.cost_usd,
        }
        return {name: count for name, count in counts.items() if count}


def name_of(value: object) -> str | None:
    """The name of a model or a provider, if the value is one."""
    return value[:256] if type(value) is str and value not in ("", "unknown") else None

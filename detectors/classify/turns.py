"""Classifies a model turn."""

import re
from typing import Literal

from msgspec import Struct

from ...schemas.events import ModelTurn
from ..text import noise
from ..text.repetition import is_degenerate
from ..text.similarity import words
from ..text.values import as_bytes, sample
from . import replies
from .failures import service_failure
from .vocabulary import reply_pattern

TurnKind = Literal[
    "unknown",  # its text was not sent
    "empty",
    "degenerate",
    "text",
    "refusal",  # the provider rejects the request, and will again
    "outage",  # the provider is down or overloaded
    "error",  # it failed, and does not say which of those two it is
]

_REFUSAL = reply_pattern("provider_refusal")
_OUTAGE = reply_pattern("provider_outage")
_NO_WORDS = re.compile(r"[\s.…\u200b-\u200f\ufeff]*")
_DIGIT = re.compile(rb"\d")
_LONGEST_EMPTY = 200  # bytes; more blanks than this are a degenerate reply
_ERROR_SAMPLE = 600


class TurnFacts(Struct, gc=False):
    event: ModelTurn
    kind: TurnKind
    text: bytes  # empty if unknown

    @property
    def failed(self) -> bool:
        return self.event.status == "error"

    @property
    def gist(self) -> bytes:
        """The words of an error, without the ids and counts that differ from try to try."""
        text = noise.denoised(sample(self.text, _ERROR_SAMPLE).lower())
        return b" ".join(sorted(word for word in words(text) if not _DIGIT.search(word)))


def classify_turn(event: ModelTurn) -> TurnFacts:
    """
    >>> turn = ModelTurn(session_id="s", status="error", text="529 overloaded_error")
    >>> classify_turn(turn).kind, classify_turn(ModelTurn(session_id="s", text=" ")).kind
    ('outage', 'empty')
    """
    text = as_bytes(event.text)
    if text is None:
        is_silent = event.output_tokens == 0 and event.status != "error"
        return TurnFacts(event, "empty" if is_silent else "unknown", b"")
    if event.status == "error":
        return TurnFacts(event, _kind_of_error(sample(text, _ERROR_SAMPLE).lower()), text)
    if len(text) <= _LONGEST_EMPTY and _NO_WORDS.fullmatch(text.decode()):
        return TurnFacts(event, "empty", text)
    return TurnFacts(event, "degenerate" if is_degenerate(text) else "text", text)


def _kind_of_error(text: bytes) -> TurnKind:
    if _REFUSAL.search(text):
        return "refusal"
    is_down = service_failure(text) or replies.is_waiting(text) or _OUTAGE.search(text)
    return "outage" if is_down else "error"

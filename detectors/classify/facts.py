"""Classifies a call."""

from msgspec import Struct

from ...schemas.events import ToolCall
from ..text.values import as_bytes
from .arguments import essential_args
from .replies import MESSAGE, reads_as_failure


class CallFacts(Struct, gc=False):
    event: ToolCall
    args: bytes | None  # without those that only comment on the call; None if unknown
    output: bytes | None
    failed: bool


def classify(event: ToolCall, ignore_args: tuple[str, ...]) -> CallFacts:
    output, failed = as_bytes(event.output), event.status == "error"
    if event.status is None and output and len(output) <= MESSAGE:
        failed = reads_as_failure(output.lower())
    return CallFacts(event, as_bytes(essential_args(event, ignore_args)), output, failed)

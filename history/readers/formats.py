"""Every format that is read. The first to recognise a record gets the file."""

from collections.abc import Iterator

from ...schemas.events import Event
from . import atif, claude_code, codex, events, gptme, messages, openhands, otlp, swe_agent
from .source import Format, Source

FORMATS = (
    events.FORMAT,
    otlp.FORMAT,
    claude_code.FORMAT,
    codex.FORMAT,
    atif.FORMAT,
    swe_agent.FORMAT,
    openhands.FORMAT,
    gptme.FORMAT,
    messages.ANTHROPIC,
    messages.OPENAI,
)


def _read_protobuf(source: Source) -> Iterator[Event]:
    for _, data, _ in source.values:
        yield from otlp.read_protobuf(data, source)


PROTOBUF = Format(otlp.FORMAT.name, lambda record: False, _read_protobuf)

"""Every format that is read. The first to recognise a record gets the file."""

from collections.abc import Iterator

from ...schemas.events import Event
from . import (
    atif,
    claude_code,
    cline,
    codex,
    codex_stream,
    events,
    gemini_cli,
    gemini_stream,
    gptme,
    inspect_ai,
    langfuse,
    message_shapes,
    mini_swe_agent,
    opencode,
    openhands,
    otlp,
    swe_agent,
)
from .source import Format, Source

FORMATS = (
    langfuse.FORMAT,  # before events: its rows have a `session_id` too
    events.FORMAT,
    otlp.FORMAT,
    claude_code.FORMAT,
    codex.FORMAT,
    codex_stream.FORMAT,
    gemini_cli.FORMAT,
    gemini_stream.FORMAT,
    opencode.FORMAT,
    cline.FORMAT,
    cline.SHOWN,
    atif.FORMAT,
    inspect_ai.FORMAT,
    mini_swe_agent.FORMAT,
    swe_agent.FORMAT,
    openhands.FORMAT,
    gptme.FORMAT,
    *message_shapes.FORMATS,
)


def _read_protobuf(source: Source) -> Iterator[Event]:
    for _, data, _ in source.values:
        yield from otlp.read_protobuf(data, source)


PROTOBUF = Format(otlp.FORMAT.name, lambda record: False, _read_protobuf)

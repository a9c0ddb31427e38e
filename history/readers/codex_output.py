"""Codex's tool outputs, without what differs on every run of a command."""

import re
from typing import Any

from .content import Status, arguments, fields, status_of, text_of, texts_of
from .source import Record

Result = tuple[Any, Status]

_COMMAND = re.compile(r"Command: .*?\n(?=Chunk ID: |Wall time: )", re.DOTALL)
_HEADER = re.compile(
    r"(?:(?:Chunk ID:|Wall time:|Exit code:|Process (?:exited|running) with"
    r"|Original token count:|Total output lines:).*\n?)+"
)
_FRESH_LINES = re.compile(r"^(?:Chunk ID|Wall time|Original token count)\b.*\n", re.MULTILINE)
_EXIT_CODE = re.compile(r"(?:Exit code:|Process exited with code) (-?\d{1,9})")
_FAILED = re.compile(r"(?:[\w ]{1,30} failed\b|failed (?:to|in)\b|unsupported call|aborted\b)")
_SCRIPT_HEADER = re.compile(
    r"Script (completed|failed|terminated|running.*)\n(?:Wall time.*\n)?(?:Output:\n?)?"
)
_FRESH_FIELDS = re.compile(
    r'\\?"(?:chunk_id|wall_time_seconds|original_token_count)\\?": ?[\w.+"\\-]+,?'
    r"|(?<=truncated output) \(original token count: \d+\)"
)
_EXIT_CODE_FIELD = re.compile(r'"exit_code": ?(-?\d{1,9})\b')


def result_of(output: Any) -> Result:
    r"""The output of any call, and whether it failed.

    >>> result_of("Chunk ID: 4765f6\nWall time: 0.2 seconds\nExit code: 1\nOutput:\nNo such file")
    ('Exit code: 1\nOutput:\nNo such file', 'error')
    """
    state, printed = script_output(output)
    if state:
        return script_result(state, printed)
    output = text_of(output)
    envelope = fields(arguments(output) if str(output)[:1] == "{" else None)
    if "output" in envelope and "metadata" in envelope:
        return envelope["output"], status_of(fields(envelope["metadata"]).get("exit_code"))
    if type(output) is not str:
        return output, "error" if envelope.get("success") is False else None
    return _without_header(output) or (output, "error" if _FAILED.match(output) else None)


def _without_header(output: str) -> Result | None:
    command = _COMMAND.match(output)
    if header := _HEADER.match(output, command.end() if command else 0):
        code = _EXIT_CODE.search(header[0])
        status = _status(code[1]) if code else None
        return _FRESH_LINES.sub("", header[0]) + output[header.end() :], status
    return None


def script_output(output: Any) -> tuple[str | None, list[str]]:
    """How far a script of code mode has got, if this is the output of one, and what it printed."""
    first, *rest = texts_of(output)
    if header := _SCRIPT_HEADER.match(first):
        return header[1], [*filter(None, [first[header.end() :]]), *rest]
    return None, []


def script_result(state: str, printed: list[str]) -> Result:
    """All that a script printed. It failed if it threw, or if its last command did."""
    results = [*map(printed_result, printed)]
    texts = [text for text, _ in results]
    if state not in ("completed", "failed"):
        return "\n".join([f"Script {state.split()[0]}", *texts]), None
    statuses: list[Status] = [status for _, status in results if status]
    return "\n".join(texts), "error" if state == "failed" else next(reversed(statuses), None)


def printed_result(text: str) -> Result:
    r"""One value that a script printed: a tool's result, whole or inside something else.

    >>> printed_result('{"chunk_id":"52b1a8","exit_code":0,"output":"ok"}')
    ('Process exited with code 0\nOutput:\nok', 'ok')
    >>> printed_result('{"i":0,"value":{"chunk_id":"52b1a8","exit_code":2,"output":""}}')
    ('{"i":0,"value":{"exit_code":2,"output":""}}', 'error')
    """
    value = fields(arguments(text) if text[:1] == "{" else None)
    if value.keys() >= {"chunk_id", "output"}:
        return command_result(value["output"], value)
    if value.get("isError") is True:
        return text, "error"
    cleaned, fresh_fields = _FRESH_FIELDS.subn("", text)
    codes = _EXIT_CODE_FIELD.findall(text) if fresh_fields or value else []
    return _without_header(text) or (cleaned, _status(codes[-1]) if codes else None)


def command_result(output: object, process: Record) -> Result:
    """In the words that Codex uses outside code mode, so that both are judged alike."""
    if (code := process.get("exit_code")) is None:
        return (
            f"Process running with session ID {process.get('session_id')}\nOutput:\n{output}",
            None,
        )
    return f"Process exited with code {code}\nOutput:\n{output}", _status(code)


def _status(exit_code: object) -> Status:
    return status_of(str(exit_code).lstrip("-"))

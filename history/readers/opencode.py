"""opencode: what `opencode export SESSION` writes, or `opencode run --format json`.

Version 1 writes a message as its `info` and `parts`. Version 2 writes one object, with a `type`.
"""

from typing import Any

from .content import Status, amount, fields, objects, status_of, text_of
from .parser import Parser
from .replies import Usage
from .source import Format, Record, Source
from .transcript import Transcript

_PROMPTS = ("text", "file", "agent", "subtask")  # the kinds of part that a person can send
_WITHOUT_CALLS = ("snapshot", "patch", "compaction", *_PROMPTS)
_FRESH_EACH_TIME = ("sessionId", "outputPath", "shellID")  # fields of a result's metadata
_SHELLS = ("bash", "shell")
_BY_A_PERSON = ("MessageAbortedError", "aborted")  # kinds of error


def _recognises(record: Record) -> bool:
    info = fields(record.get("info"))
    if "messages" in record:
        return str(info.get("id")).startswith("ses_") or any(
            "info" in message and "parts" in message for message in objects(record["messages"])
        )
    if "parts" in record:
        return "role" in info
    return "sessionID" in record and "type" in record and ("part" in record or "error" in record)


class _Opencode(Parser):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._session: Record = {}
        self._transcript: Transcript | None = None
        self._in_step = False  # a step is one request to the model; older messages hold several

    def take(self, record: Record) -> bool:
        if "sessionID" in record:
            return self._take_line(self._open(record["sessionID"]), record)
        if "parts" in record:
            return self._take_message(record)
        if "info" in record and not self.source.continued:
            self.finish()
            self._session = fields(record["info"])
        for name in record.keys() - {"info", "messages"}:
            self.source.unknown("field", name, record[name])
        for message in objects(record.get("messages")):
            if not self._take_message(message):
                self.source.skip()
        return "messages" in record

    def _open(self, session_id: object) -> Transcript:
        if session_id and self._session.setdefault("id", session_id) != session_id:
            self.finish()
            self._session = {"id": session_id}
        if self._transcript is None:
            name, parent = self._session.get("id"), self._session.get("parentID")
            self._transcript = Transcript(self, name, "opencode", parent)
        return self._transcript

    def _take_line(self, transcript: Transcript, line: Record) -> bool:
        if "error" in line:
            return _take_error(transcript, line["error"], line.get("timestamp"), None)
        return self._take_part(transcript, fields(line.get("part")), {}, line.get("timestamp"))

    def _take_message(self, message: Record) -> bool:
        info, parts = _info_and_parts(message)
        transcript = self._open(None if "slug" in self._session else info.get("sessionID"))
        time = fields(info.get("time")).get("created")
        if info.get("role") == "assistant":
            self._take_reply(transcript, info, parts, time)
            return True
        if info.get("role") != "user":
            self.source.unknown("message", info.get("role"), message)
            return False
        is_typed = any(part.get("type") in _PROMPTS and not part.get("synthetic") for part in parts)
        if is_a_person := is_typed and not self._session.get("parentID"):
            transcript.user_turn(time)
        return is_a_person

    def _take_reply(
        self, transcript: Transcript, info: Record, parts: list[Record], time: object
    ) -> None:
        self._in_step = False
        for part in parts:
            self._take_part(transcript, part, info, _start_of(part) or time)
        if "error" in info:
            ended = fields(info.get("time")).get("completed", time)
            _take_error(transcript, info["error"], ended, info.get("modelID"))
        if not any(part.get("type") == "step-finish" for part in parts):
            transcript.spend(_usage_of(info))

    def _take_part(self, transcript: Transcript, part: Record, info: Record, time: object) -> bool:
        kind = part.get("type")
        if kind in ("text", "reasoning", "tool", "step-finish") and not self._in_step:
            transcript.reply(time, info.get("modelID"), info.get("providerID"))
            self._in_step = True
        if kind in ("text", "reasoning"):
            transcript.say([part])
        elif kind == "tool":
            _take_call(transcript, part)
        elif kind == "step-finish":
            transcript.spend(_usage_of(part))
        elif kind == "retry":
            _take_error(transcript, part.get("error"), time, info.get("modelID"))
        elif kind != "step-start":
            if kind not in _WITHOUT_CALLS:
                self.source.unknown("part", kind, part)
            return False
        self._in_step &= kind not in ("step-finish", "retry")
        return True

    def finish(self) -> None:
        if self._transcript:
            self._transcript.flush()
        self._transcript, self._in_step = None, False


def _info_and_parts(message: Record) -> tuple[Record, list[Record]]:
    """A message of either version, in the form of the first."""
    if "type" not in message:
        return fields(message.get("info")), objects(message.get("parts"))
    model = fields(message.get("model"))
    info = {
        "role": message["type"],
        "modelID": model.get("id"),
        "providerID": model.get("providerID"),
    }
    return message | info, objects(message.get("content", [{"type": "text"}]))


def _start_of(part: Record) -> object:
    time = fields(part.get("time") or fields(part.get("state")).get("time"))
    return time.get("start", time.get("created"))


def _take_call(transcript: Transcript, part: Record) -> None:
    tool, call_id = part.get("tool", part.get("name")), part.get("callID", part.get("id"))
    state = fields(part.get("state"))
    transcript.call(tool, state.get("input"), call_id)
    if state.get("status") == "error":
        transcript.result(_message_of(state.get("error")), "error", call_id)
    elif state.get("status") == "completed":
        transcript.result(*_result_of(tool, state), call_id)


def _result_of(tool: object, state: Record) -> tuple[Any, Status]:
    output = text_of(state.get("output", state.get("content")))
    metadata = fields(state.get("metadata"))
    for fresh in map(metadata.get, _FRESH_EACH_TIME):
        if type(output) is str and type(fresh) is str:
            output = output.replace(fresh, "")
    if tool == "invalid":  # stands in for an unknown tool, or for arguments that do not parse
        return output, "error"
    return output, status_of(metadata.get("exit")) if tool in _SHELLS else "ok"


def _take_error(transcript: Transcript, error: Any, time: object, model: object) -> bool:
    kind = fields(error).get("name", fields(error).get("type"))
    if has_failed := bool(error) and kind not in _BY_A_PERSON:
        transcript.failed_reply(time, _message_of(error), model)
    return has_failed


def _message_of(error: Any) -> Any:
    about = fields(error) | fields(fields(error).get("data"))
    return about.get("message") or about.get("name") or error


def _usage_of(step: Record) -> Usage:
    """The cache is counted apart from the input, and reasoning apart from the output."""
    tokens = fields(step.get("tokens"))
    cached, written = (amount(fields(tokens.get("cache")).get(name)) for name in ("read", "write"))
    given = amount(tokens.get("input")) + cached + written
    output = amount(tokens.get("output")) + amount(tokens.get("reasoning"))
    if (total := amount(tokens.get("total"))) > given:  # some versions count reasoning twice
        output = min(output, total - given)
    return Usage(given, cached, output, cost_usd=amount(step.get("cost")))


FORMAT = Format("opencode", _recognises, _Opencode.read)

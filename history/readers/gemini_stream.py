"""What `gemini --output-format stream-json` prints. It has no exit codes, and one total usage."""

from functools import cached_property

from .content import amount, fields
from .parser import Parser
from .replies import Usage
from .source import Format, Record, Source
from .transcript import MAX_WAITING, Transcript


def _recognises(record: Record) -> bool:
    return record.get("type") == "init" and record.keys() >= {"timestamp", "session_id", "model"}


class _GeminiStream(Parser):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._header: Record = {}
        self._replying = False  # whether the model's next line belongs to the same reply
        self._pieces: list[str] = []  # of its text

    @cached_property
    def _transcript(self) -> Transcript:
        return Transcript(self, self._header.get("session_id"), "gemini-cli", hold=MAX_WAITING)

    def take(self, record: Record) -> bool:
        kind, time = record.get("type"), record.get("timestamp")
        if kind == "tool_use":
            self._join_reply(time)
            self._transcript.call(record["tool_name"], record.get("parameters"), record["tool_id"])
        elif kind == "message" and record.get("role") == "assistant":
            self._join_reply(time)
            self._pieces.append(str(record.get("content", "")))
        else:
            self._end_reply()
            return self._take_between_replies(kind, record)
        return True

    def _take_between_replies(self, kind: object, record: Record) -> bool:
        error = fields(record.get("error")).get("message")
        if kind == "init":
            if self._header:  # files were joined
                self.finish()
                del self._transcript
            self._header = record
        elif kind == "message":
            self._transcript.user_turn(record.get("timestamp"))
        elif kind == "tool_result":
            status = "error" if record.get("status") == "error" else None
            return self._transcript.result(error or record.get("output"), status, record["tool_id"])
        elif kind == "result":
            stats, names = fields(record.get("stats")), ("input_tokens", "cached", "total_tokens")
            given, cached, total = (amount(stats.get(name)) for name in names)
            used = Usage(given, cached, max(total - given, 0))
            self._transcript.share_out(used, self._header.get("model"))
        else:
            self.source.unknown("line", kind, record)
            return False
        return True

    def _join_reply(self, time: object) -> None:
        if not self._replying:
            self._transcript.reply(time, self._header.get("model"))
            self._replying = True

    def _end_reply(self) -> None:
        if self._replying:
            self._transcript.say("".join(self._pieces))
        self._replying, self._pieces = False, []

    def finish(self) -> None:
        self._end_reply()
        self._transcript.flush()


FORMAT = Format("gemini-cli", _recognises, _GeminiStream.read)

"""Claude Code: `~/.claude/projects/*/SESSION.jsonl`, its subagents, and `stream-json` output."""

from dataclasses import dataclass

from cachetools import FIFOCache

from .content import REMEMBERED, digest, fields, objects, text_of, tokens_of
from .source import Format, Record, Source
from .transcript import Parser, Transcript

_NOT_A_PERSON = (
    *("<task-notification>", "<system-reminder>", "<local-command-", "<bash-std"),
    *("Stop hook feedback:", "Caveat: The messages below"),
)
_OPEN_THREADS = 1000
_BOOKKEEPING = ("summary", "file-history-snapshot", "queue-operation")


def _recognises(record: Record) -> bool:
    return record.get("type") in ("user", "assistant") and "content" in fields(
        record.get("message")
    )


def _resembles(record: Record) -> bool:
    return "type" in record and (record["type"] in _BOOKKEEPING or "sessionId" in record)


@dataclass
class _Thread:
    """The session itself, or one of its subagents."""

    transcript: Transcript
    message_id: object = None  # one message spans several lines, each with the usage so far
    tokens: int = 0


class _ClaudeCode(Parser):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._threads: dict[tuple[str, str | None], _Thread] = {}
        self._seen = FIFOCache[int, None](REMEMBERED)

    def take(self, record: Record) -> bool:
        if not _recognises(record) or self._is_copy(record):
            return False
        thread, message = self._thread(record), record["message"]
        if record["type"] == "assistant":
            self._take_reply(thread, record, message)
            return True
        blocks = objects(message["content"])
        if results := [block for block in blocks if block.get("type") == "tool_result"]:
            return sum(take_result(thread.transcript, block) for block in results) > 0
        if not _is_a_person(record):
            return False
        thread.transcript.user_turn(record.get("timestamp"))
        return True

    def _take_reply(self, thread: _Thread, record: Record, message: Record) -> None:
        transcript = thread.transcript
        if message.get("id") is None or message["id"] != thread.message_id:
            transcript.reply(record.get("timestamp"))
            thread.message_id, thread.tokens = message.get("id"), 0
        for block in objects(message["content"]):
            if block.get("type") == "tool_use" and not transcript.awaits(block.get("id")):
                transcript.call(block.get("name"), block.get("input"), block.get("id"))
        tokens = max(tokens_of(message.get("usage")), thread.tokens)
        transcript.spend(tokens - thread.tokens, record.get("costUSD"))
        thread.tokens = tokens

    def _is_copy(self, record: Record) -> bool:
        """A resumed or compacted session can write its earlier lines again."""
        if "uuid" not in record:
            return False
        key = digest(record["uuid"], record.get("sessionId"), record["message"]["content"])
        known = key in self._seen
        self._seen[key] = None
        return known

    def _thread(self, record: Record) -> _Thread:
        session = str(record.get("sessionId") or record.get("session_id") or self.source.name)
        subagent = record.get("parent_tool_use_id")
        if record.get("isSidechain"):
            subagent = record.get("agentId") or "sidechain"
        if (session, subagent) not in self._threads:
            name, parent = (f"{session}/{subagent}", session) if subagent else (session, None)
            self._threads[session, subagent] = _Thread(
                Transcript(self, name, "claude-code", parent)
            )
            if len(self._threads) > _OPEN_THREADS:  # files were joined; the oldest is over
                self._threads.pop(next(iter(self._threads))).transcript.flush()
        return self._threads[session, subagent]

    def finish(self) -> None:
        for thread in self._threads.values():
            thread.transcript.flush()


def take_result(transcript: Transcript, block: Record) -> bool:
    """An Anthropic `tool_result` block."""
    status = "error" if block.get("is_error") else "ok"
    return transcript.result(text_of(block.get("content", "")), status, block.get("tool_use_id"))


def _is_a_person(record: Record) -> bool:
    if any(record.get(flag) for flag in ("isMeta", "isCompactSummary", "isSidechain")):
        return False
    return not str(text_of(record["message"]["content"])).lstrip().startswith(_NOT_A_PERSON)


FORMAT = Format("claude-code", _recognises, _ClaudeCode.read, _resembles)

"""gptme: `~/.local/share/gptme/logs/NAME/conversation.jsonl`.

Calls are written in the text of a reply, and the system messages after it are their results.
"""

import re
from collections import Counter
from dataclasses import dataclass

from .content import Status, fields
from .gptme_syntax import PossibleCall, calls_in, text_around
from .parser import Parser
from .replies import Usage
from .source import Format, Record, Source
from .transcript import MAX_WAITING, Transcript

# How each tool's result begins.
_RESULT = re.compile(
    r"(?P<shell>Ran (?:allowlisted )?command|Command (?:timed out|interrupted|killed))"
    r"|(?P<save>Saved to )|(?P<append>Appended to )|(?P<patch>Patch (?:successfully|applied))"
    r"|(?P<ipython>Executed code block)|Error during execution|Return code: "
)
_ECHO = re.compile(r"Ran (?:allowlisted )?command:\s*(?:(`{3,})\w*\n.*?\n\1|`.*?`)\n\n", re.DOTALL)
_FAILED = re.compile(
    r"\A(?:Error\b|Command (?:timed out|interrupted|killed|denied)|Patch failed|Declined|Aborted)"
    r"|^Return code: -?[1-9]\d*\s*(?:\Z|\n\n)|^Exception during execution",
    re.MULTILINE,
)
_NOTICE = re.compile(r"\s*(?:<(?:system|budget)|# Relevant Lessons)")
_NATIVE_CALL = re.compile(r"^@[\w.-]+\([\w\-:.]+\):\s*\{|<tool-use>", re.MULTILINE)
_NO_CALL = "a tool's result follows no call that this reader can find"


def _is_message(record: Record) -> bool:
    roles = ("system", "user", "assistant")
    return record.get("role") in roles and type(record.get("content")) is str


def _recognises(record: Record) -> bool:
    if not _is_message(record) or record.get("tool_calls"):
        return False
    if record["role"] == "assistant":
        return bool(_NATIVE_CALL.search(record["content"]))
    marked = not record.keys().isdisjoint(("call_id", "pinned", "hide"))
    return marked or (record["role"] == "system" and bool(_RESULT.match(record["content"])))


def _resembles(record: Record) -> bool:
    return _is_message(record) and "timestamp" in record


@dataclass
class _ToolResult:
    text: str
    call_id: str
    tool: str | None  # if the message shows which
    certain: bool  # whether it is surely a result, and not some notice


class _Gptme(Parser):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._transcript = Transcript(self, None, "gptme")
        self._possible_calls: list[PossibleCall] = []
        self._reply = ""
        self._results: list[_ToolResult] = []
        self._fences_run: bool | None = None  # whether the last answered call was a code fence

    def take(self, record: Record) -> bool:
        role, text = record["role"], record["content"]
        if role == "assistant":
            self._settle()
            self._possible_calls, metadata = calls_in(text), fields(record.get("metadata"))
            self._reply = text
            self._transcript.reply(record.get("timestamp"), metadata.get("model"))
            self._transcript.spend(Usage.of(metadata.get("usage", metadata), metadata.get("cost")))
            return True
        if role != "user":
            return self._take_result(record, text)
        if text.startswith("<system>No tool call detected") and not self._results:
            self._possible_calls = []
        if _NOTICE.match(text) or record.get("hide"):
            return False
        self._settle()
        self._transcript.user_turn(record.get("timestamp"))
        return True

    def _take_result(self, record: Record, text: str) -> bool:
        known, call_id = _RESULT.match(text), record.get("call_id")
        tool = fields(record.get("metadata")).get("tool") or (known and known.lastgroup)
        certain = bool(known or call_id or tool) or record["role"] == "tool"
        if not certain and (record.get("hide") or record.get("pinned") or _NOTICE.match(text)):
            return False
        self.source.results += certain
        if not self._possible_calls or len(self._results) >= MAX_WAITING:
            if certain:
                self.source.warn(_NO_CALL)
            return False
        self._results.append(
            _ToolResult(text, str(call_id or ""), str(tool) if tool else None, certain)
        )
        return True

    def _settle(self) -> None:
        """Pass on the last reply's text and calls, now that all its results are in."""
        calls = _those_that_ran(self._possible_calls, self._results)
        if not self._results and self._fences_run is not None:  # a mere example, in another syntax
            calls = [call for call in calls if call.call_id or call.fenced == self._fences_run]
        elif calls and self._results:
            self._fences_run = calls[-1].fenced
        self._transcript.say(text_around(calls, self._reply))
        for call, texts in zip(calls, _paired(calls, self._results), strict=True):
            self._transcript.call(call.tool, call.args)
            self._transcript.result(*_outcome(texts))
        if not calls and any(result.certain for result in self._results):
            self.source.warn(_NO_CALL)
        self._reply, self._possible_calls, self._results = "", [], []

    def finish(self) -> None:
        self._settle()
        self._transcript.flush()


def _those_that_ran(possible: list[PossibleCall], results: list[_ToolResult]) -> list[PossibleCall]:
    """The certain calls, and as many doubtful ones as there are results left unexplained."""
    native = any(not (call.fenced or call.doubtful) for call in possible)
    ran = [not (call.doubtful or (native and call.fenced)) for call in possible]
    spare = len(results) - sum(ran)
    unclaimed = Counter(result.tool for result in results)
    unclaimed.subtract(call.tool for call, sure in zip(possible, ran, strict=True) if sure)
    for by_name in (True, False):
        for index, call in enumerate(possible):
            # A bare error names no tool. Among doubtful fences, only `shell` can have caused it.
            claim = call.tool if by_name else None
            fits = by_name or not call.doubtful or not call.fenced or call.tool == "shell"
            if spare > 0 and not ran[index] and unclaimed[claim] > 0 and fits:
                ran[index], spare = True, spare - 1
                unclaimed[claim] -= 1
    return [call for call, did in zip(possible, ran, strict=True) if did]


def _paired(calls: list[PossibleCall], results: list[_ToolResult]) -> list[list[str]]:
    """Each call's results: by id, else in order. One call can have several."""
    paired: list[list[str]] = [[] for _ in calls]
    by_id = {call.call_id: index for index, call in enumerate(calls) if call.call_id}
    last = -1
    for result in results:
        index = by_id.get(result.call_id)
        if index is None or (paired[index] and len(by_id) < len(calls)):  # ids can recur
            later = range(last + 1, len(calls))
            index = next((i for i in later if result.tool in (None, calls[i].tool)), None)
        if index is None and result.certain and calls:
            index = max(last, 0)
        if index is not None:
            paired[index].append(result.text)
            last = index
    return paired


def _outcome(texts: list[str]) -> tuple[str | None, Status]:
    """Output and status. A shell's echo of its command is cut, so that equal failures match."""
    if not texts:
        return None, None
    output = "\n".join(
        text[echo.end() :] if (echo := _ECHO.match(text)) else text for text in texts
    )
    return output, "error" if any(map(_FAILED.search, texts)) else "ok"


FORMAT = Format("gptme", _recognises, _Gptme.read, _resembles)

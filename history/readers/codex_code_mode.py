"""Codex's code mode, in which the model calls its tools from JavaScript that it gives to `exec`.

A script is split into its calls where the script or Codex's own records show what each one was and
what it returned. Any other script stays one call of `exec`, with all that it printed.
"""

from collections import deque
from typing import Any, NamedTuple

from cachetools import FIFOCache

from .codex_executions import Execution
from .codex_output import Result, printed_result, result_of, script_output, script_result
from .codex_script import Script
from .content import arguments, fields
from .source import Record
from .transcript import MAX_WAITING, Transcript

AnsweredCall = tuple[str, Any, Result]

_RUNNING = "running with cell ID "
_WAIT_DEFAULTS = {"yield_time_ms": 10_000}  # written out, so that the call is seen to block


class _Cell(NamedTuple):
    call_id: object
    call: Record


class CodeMode:
    """Holds each script until its output comes, and gives every output to its call."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._scripts: dict[object, str] = {}  # by call id
        self._executions = deque[Execution](maxlen=MAX_WAITING)  # since the reply began
        self._running = FIFOCache[str, _Cell](MAX_WAITING)  # scripts that run on, by cell id
        self._waits = FIFOCache[object, str](MAX_WAITING)  # the cell id of each `wait`, by call id

    def take_script(self, call: Record) -> bool:
        """False if the call is no script, or cannot be held."""
        if is_held := is_script(call) and "call_id" in call and len(self._scripts) < MAX_WAITING:
            self._scripts[call["call_id"]] = call["input"]
        return is_held

    def take_wait(self, call: Record) -> bool:
        """A cell's id is new each time, so a `wait` names the call that it waits for instead."""
        if call.get("name") != "wait":
            return False
        args = _WAIT_DEFAULTS | fields(arguments(call.get("arguments")))
        if cell := self._running.get(cell_id := str(args.get("cell_id"))):
            self._transcript.call("wait", args | {"cell_id": cell.call}, call.get("call_id"))
            self._waits[call.get("call_id")] = cell_id
        return cell is not None

    def take_execution(self, execution: Execution) -> bool:
        self._executions.append(execution)
        return bool(self._scripts)

    def take_output(self, call_id: object, output: Any, is_note: bool) -> bool:
        state, _ = script_output(output)
        if is_note and not state:
            return False  # sent by `notify`, beside the script's real output
        if (source := self._scripts.pop(call_id, None)) is not None:
            return self._answer_script(call_id, source, output)
        text, status = result_of(output)
        cell = self._waits.pop(call_id, "")
        if cell in self._running and state and not state.startswith(_RUNNING):
            self._transcript.result(text, status, self._running.pop(cell).call_id)
        recorded = next((each for each in self._executions if each.call_id == call_id), None)
        return self._transcript.result(text, status or (recorded and recorded.result[1]), call_id)

    def _answer_script(self, call_id: object, source: str, output: Any) -> bool:
        """One that is still running gets its result from the `wait` that sees it end."""
        state, printed = script_output(output)
        if state and state.startswith(_RUNNING):
            tool, args = as_one_call(source)
            self._transcript.call(tool, args, call_id)
            self._running[state.removeprefix(_RUNNING)] = _Cell(call_id, {tool: args})
            return True
        calls = _split(source, printed, list(self._executions)) if state == "completed" else None
        for tool, args, result in calls or [(*as_one_call(source), result_of(output))]:
            self._transcript.call(tool, args, call_id)
            self._transcript.result(*result, call_id)
        return True

    def flush(self) -> None:
        """The reply is over. Scripts with no output yet take their places as single calls."""
        scripts, self._scripts = self._scripts, {}
        for call_id, source in scripts.items():
            self._transcript.call(*as_one_call(source), call_id)
        self._executions.clear()


def is_script(item: Record) -> bool:
    is_exec = (item.get("type"), item.get("name")) == ("custom_tool_call", "exec")
    return is_exec and type(item.get("input")) is str


def as_one_call(source: str) -> tuple[str, Any]:
    """The script's call if it has just one, or else the script itself."""
    calls = Script.of(source).calls or []
    return calls[0] if len(calls) == 1 else ("exec", source)


def _split(
    source: str, printed: list[str], executions: list[Execution]
) -> list[AnsweredCall] | None:
    """The calls of a script that ran to its end, if each can be given its result."""
    script = Script.of(source)
    if script.calls is None:
        return _as_executed(script, printed, executions)
    if len(script.calls) == 1:
        tool, args = script.calls[0]
        execution = next((each for each in executions if each.is_of(tool, args)), None)
        return [(tool, args, _as_shown(script_result("completed", printed), execution))]
    return _paired(script.calls, printed, executions.copy())


def _as_executed(
    script: Script, printed: list[str], executions: list[Execution]
) -> list[AnsweredCall] | None:
    """Codex's records, unless they may lack a call: a command is recorded only when it ends."""
    known = [each for each in executions if each.tool in script.tools and each.args is not None]
    if {each.tool for each in known} != script.tools or any('"session_id"' in t for t in printed):
        return None
    return [(each.tool, each.args, each.result) for each in known]


def _as_shown(shown: Result, execution: Execution | None) -> Result:
    """What the model saw, unless that is nothing, or the recorded output without its status."""
    if execution is None:
        return shown
    text, (recorded, status) = shown[0], execution.result
    is_no_news = text in ("", "{}") or str(recorded).endswith("Output:\n" + text)
    return recorded if is_no_news else text, status


def _paired(
    calls: list[tuple[str, Any]], printed: list[str], executions: list[Execution]
) -> list[AnsweredCall] | None:
    """Each call has Codex's record of it, or else its place among as many printed values."""
    answered: list[AnsweredCall] = []
    for place, (tool, args) in enumerate(calls):
        if execution := next((each for each in executions if each.is_of(tool, args)), None):
            executions.remove(execution)
            answered.append((tool, args, execution.result))
        elif len(printed) == len(calls):
            answered.append((tool, args, printed_result(printed[place])))
        else:
            return None
    return answered

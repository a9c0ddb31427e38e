"""Cline, Roo Code and Kilo Code: a task's `api_conversation_history.json`, or `*.messages.json`.

Calls are `tool_use` blocks or tags in the text. Results are `tool_result` blocks or plain text in
the user's name, so the user's role alone is no sign of a person.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ...schemas.events import Event
from . import cline_syntax as syntax
from .cline_usage import HISTORY, Requests, usage_of
from .content import fields, objects, seconds, text_of, texts_of
from .parser import Parser
from .replies import Usage
from .source import Format, Record, Source, Unreadable
from .transcript import Transcript

_PROMPTS = ("<task>", "<user_message>", "<user_input")
_CHECKLIST = "task_progress"  # the model may add it to any call, and words it anew each time


def _recognises(record: Record) -> bool:
    if "messages" in record:
        first = objects(record["messages"])[:1]
        # A request that offers tools has its calls in the API's own form, whoever sent it.
        return _is_cline_3(record) or (not record.get("tools") and any(map(_recognises, first)))
    texts = texts_of(record.get("content"))
    if record.get("role") == "system":  # of a logged request, where calls are written as tags
        return texts[0].startswith("You are ") and "<attempt_completion>" in texts[0]
    if record.get("role") != "user":
        return "modelInfo" in record and "role" in record
    has_environment = any(syntax.split_environment(text)[1] for text in texts)
    return has_environment or ("ts" in record and texts[0].startswith(_PROMPTS))


def _is_cline_3(session: Record) -> bool:
    return session.keys() >= {"version", "sessionId"}


@dataclass
class _Result:
    tool: str | None  # as its header names it
    call_id: object = None
    failed: bool = False
    texts: list[str] = field(default_factory=list[str])


class _Cline(Parser):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._session: Record = {}  # what surrounds the messages, if anything
        self._place = -1  # of the present message
        self._open: dict[object, str] = {}  # the tools of the last reply's calls, by their ids
        self._environment = ""  # the latest

    @cached_property
    def _transcript(self) -> Transcript:
        parent = fields(self._session.get("origin")).get("parentThreadId")
        return Transcript(self, self._session.get("sessionId"), "cline", parent)

    @cached_property
    def _requests(self) -> Requests:
        return Requests(self.source)

    def take(self, record: Record) -> bool:
        if "messages" not in record:
            return self.source.continued or self._take_message(record)
        if not self.source.continued:
            if self._session:  # files were joined
                self.finish()
                del self._transcript
            self._session, self._open = record | {"messages": None}, {}
        for message in objects(record["messages"]):
            if not self._take_message(message):
                self.source.skip()
        return True

    def _take_message(self, message: Record) -> bool:
        self._place += 1
        role, content = message.get("role"), message.get("content")
        blocks = [{"type": "text", "text": content}] if type(content) is str else objects(content)
        if role == "user":
            return self._take_results_and_prompts(message, blocks)
        if "tool_calls" in message:
            self.source.miss("call in OpenAI's form")
        if role != "assistant":
            self.source.unknown("message", role or message.get("type"), message)
        elif not (message.get("isSummary") or fields(message.get("metadata")).get("displayOnly")):
            self._take_reply(message, blocks)
            return True
        return False

    def _take_reply(self, message: Record, blocks: list[Record]) -> None:
        requests = self._requests.up_to(self._place, seconds(message.get("ts")))
        time = message.get("ts") or (requests and requests[-1].time)
        about = fields(message.get("modelInfo"))
        self._transcript.reply(
            time or syntax.time_in(self._environment),
            about.get("modelId") or about.get("id") or syntax.model_in(self._environment),
            about.get("providerId") or about.get("provider"),
        )
        recorded = sum((request.usage for request in requests), Usage())
        self._transcript.spend(recorded if requests else usage_of(message))
        self._open = {}
        is_native = any(each.get("type") == "tool_use" for each in blocks)
        is_native |= _is_cline_3(self._session)
        for block in blocks:
            if block.get("type") == "tool_use":
                self._call(block.get("name"), block.get("input"), block.get("id"))
            elif type(block.get("text")) is str and block.get("type") == "text" and not is_native:
                text, calls = syntax.split_reply(block["text"])
                self._transcript.say(text)
                for tool, args in calls:
                    self._call(tool, args, None)
            else:
                self._transcript.say([block])

    def _call(self, tool: object, args: Any, call_id: object) -> None:
        if _CHECKLIST in fields(args) and len(args) > 1:
            args = {name: value for name, value in args.items() if name != _CHECKLIST}
        call_id = call_id or object()
        self._transcript.call(tool, args, call_id)
        self._open[call_id] = str(tool)

    def _take_results_and_prompts(self, message: Record, blocks: list[Record]) -> bool:
        results, others = self._sorted(blocks)
        people = [*map(self._answer, results), *map(syntax.quotes_a_person, others)]
        if _is_cline_3(self._session) and others:
            people.append(self._is_typed(message) and not all(map(syntax.is_note, others)))
        if has_spoken := any(people) and not message.get("isSummary"):
            self._transcript.user_turn(message.get("ts") or syntax.time_in(self._environment))
        return has_spoken or bool(results)

    def _is_typed(self, message: Record) -> bool:
        about = fields(message.get("metadata"))
        is_automatic = about.get("userRunSpan") == 0 or "kind" in about
        return not is_automatic and self._session.get("agent", "lead") == "lead"

    def _sorted(self, blocks: list[Record]) -> tuple[list[_Result], list[str]]:
        """The results, and the texts outside them. A result in text runs on over further blocks."""
        results: list[_Result] = []
        others: list[str] = []
        texts = others
        for block in blocks:
            if block.get("type") == "tool_result":
                results.append(_native_result(block))
                texts = others
                continue
            if block.get("type") not in ("text", "image"):
                self.source.unknown("block", block.get("type"), block)
            text, environment = syntax.split_environment(text_of([block]))
            tool, text = syntax.split_result(text)
            if tool:
                results.append(_Result(tool))
                texts = results[-1].texts
            elif syntax.is_note(text):
                texts = others
            texts += filter(None, [text])
            if environment:
                self._environment, texts = environment, others
        return results, others

    def _answer(self, result: _Result) -> bool:
        """Give the result to its call. True if a person speaks in it."""
        named = [key for key, tool in self._open.items() if tool == result.tool]
        call_id = result.call_id or next(iter(named or self._open), object())
        tool, output = self._open.pop(call_id, str(result.tool)), "\n".join(result.texts)
        status = "error" if result.failed else syntax.status_in(output, tool)
        self._transcript.result(output, status, call_id)
        return syntax.quotes_a_person(output, tool)

    def finish(self) -> None:
        self._transcript.spend(self._requests.rest())
        self._transcript.flush()


def _native_result(block: Record) -> _Result:
    """Since Cline 3, a tool that takes several commands or files has an outcome for each."""
    content, failed = block.get("content") or "", bool(block.get("is_error"))
    if outcomes := [each for each in objects(content) if "success" in each]:
        failed |= not all(each["success"] for each in outcomes)
        texts = [str(text_of(each.get("result") or each.get("error") or "")) for each in outcomes]
        return _Result(None, block.get("tool_use_id"), failed, texts)
    tool, text = syntax.split_result("\n".join(texts_of(content)))
    return _Result(tool, block.get("tool_use_id"), failed, [text])


def _is_shown(record: Record) -> bool:
    return record.get("type") in ("say", "ask") and record["type"] in record and "ts" in record


def _refuse_shown(source: Source) -> Iterator[Event]:
    raise Unreadable(
        f"it holds only what Cline showed, without the calls' results; give the task's {HISTORY}"
    )


FORMAT = Format("cline", _recognises, _Cline.read)
SHOWN = Format("cline", _is_shown, _refuse_shown)

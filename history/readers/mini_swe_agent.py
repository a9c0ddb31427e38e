"""mini-swe-agent: `*.traj.json`. Its one tool is `bash`.

Version 1 writes a command as a fence in the reply, and its result as the user's next message.
Version 2 lists a reply's commands in `extra`, and puts a complaint in the place of a reply that
it cannot parse.
"""

import re
from importlib import import_module
from typing import Any

from msgspec.structs import replace

from .api_bodies import message_of, response_of
from .api_message import Call, Message
from .content import Status, amount, fields, first_object, objects, status_of, text_of
from .message_replies import add_reply
from .parser import Parser
from .replies import Usage
from .source import Format, Record, Source
from .transcript import MAX_WAITING, Transcript

_re2: Any = import_module("re2")  # it has no type annotations

_FENCE = r"```(?:bash|mswea_bash_command)\s*\n(.*?)\n```"
_RETURN_CODE = re.compile(r"<returncode>(-?\d{1,9})</returncode>\s*")
_OUTPUT = re.compile(r"<output>\n?(.*)</output>\s*", re.DOTALL)
_PLAIN = "Observation: "  # begins the default template of version 1, which prints a dict
_PLAIN_CODE = re.compile(r"'returncode': -?(\d{1,9})\}\Z")
_TIMED_OUT = "The last command <command>"
_GAVE_UP = ("LimitsExceeded", "TimeExceeded", "RepeatedFormatError")
_A_PERSON = ("Interrupted by user", "Command not executed. User", "The user added a new task")


def _recognises(record: Record) -> bool:
    info = fields(record.get("info"))
    if "messages" in record and ("mini_version" in info or "model_stats" in info):
        return True
    return str(record.get("trajectory_format")).startswith("mini-swe-agent") or any(
        "actions" in fields(message.get("extra")) or _is_observation(message)
        for message in _messages(record)
    )


def _is_observation(message: Record) -> bool:
    if message.get("role") != "user":
        return False
    content = message.get("content")
    text = first_object(content).get("text", content)
    return type(text) is str and bool(_RETURN_CODE.match(text))


def _is_bare(record: Record) -> bool:
    """Early versions saved only the list of messages."""
    return "messages" not in record and ("role" in record or "extra" in record)


def _messages(record: Record) -> list[Record]:
    return [record] if _is_bare(record) else objects(record.get("messages"))


class _MiniSweAgent(Parser):
    leaves_out_calls = True  # those that the agent could not parse

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._transcript: Transcript | None = None
        self._info: Record = {}
        self._has_replied = self._has_cost = False
        self._awaited = 0  # results of the last reply

    def take(self, record: Record) -> bool:
        begins = record.get("role") == "system" if _is_bare(record) else not self.source.continued
        if self._transcript is None or begins:
            self.finish()
            name = record.get("instance_id")
            self._transcript = Transcript(self, name, "mini-swe-agent", hold=MAX_WAITING)
        self._info = fields(record.get("info")) or self._info
        for message in _messages(record):
            self._take_message(self._transcript, message)
        return True

    def _take_message(self, transcript: Transcript, record: Record) -> None:
        role, extra = record.get("role"), fields(record.get("extra"))
        interruption = str(extra.get("interrupt_type"))
        text = str(text_of(record.get("content", record.get("output")) or ""))
        if role == "assistant" or "actions" in extra:
            reply = _reply_in(record) or message_of(record) or Message("assistant")
            self._take_reply(transcript, reply, self._commands(reply, extra), extra)
        elif interruption == "FormatError":
            self._take_reply(transcript, _unparsed_reply(extra), [], extra)
        elif role == "system" or (role == "exit" and not self._awaited):
            return
        elif not self._has_replied or interruption.startswith("User") or text.startswith(_A_PERSON):
            transcript.user_turn(extra.get("timestamp"))
            self._awaited = 0
        elif self._awaited or "returncode" in extra or _is_result(text):
            transcript.result(*_result(text, extra))
            self._awaited = max(self._awaited - 1, 0)

    def _commands(self, reply: Message, extra: Record) -> list[Call]:
        """Those written in the text are taken out of it."""
        found: list[str] = []
        pattern = _compiled(str(self._setting("action_regex") or _FENCE))
        if not reply.calls and len(found := pattern.findall(reply.visible_text)) == 1:
            reply.text.visible = {pattern.sub("", reply.visible_text).strip(): None}
        if "actions" in extra:
            commands = [action.get("command") for action in objects(extra["actions"])]
        elif reply.calls:
            return [call._replace(id=None) for call in reply.calls]
        else:  # the agent runs nothing unless there is exactly one
            commands = [str(found[0]).strip()] if len(found) == 1 else []
        return [Call("bash", {"command": command}) for command in commands]

    def _take_reply(
        self, transcript: Transcript, reply: Message, calls: list[Call], extra: Record
    ) -> None:
        if response := _reply_in(fields(extra.get("response"))):
            reply.usage, reply.model, reply.time = response.usage, response.model, response.time
            reply.text.reasoning |= response.text.reasoning
        reply.time = extra.get("timestamp") or reply.time
        if cost := amount(extra.get("cost")):
            reply.usage = replace(reply.usage, cost_usd=cost)
        add_reply(transcript, reply, calls, self._setting("model_name"))
        self._has_cost |= reply.usage.cost_usd > 0
        self._has_replied, self._awaited = True, len(calls)

    def _setting(self, name: str) -> object:
        config = fields(self._info.get("config"))
        return fields(config.get("model")).get(name) or fields(config.get("agent")).get(name)

    def finish(self) -> None:
        if (transcript := self._transcript) is None:
            return
        if not self._has_cost:
            cost = amount(fields(self._info.get("model_stats")).get("instance_cost"))
            transcript.share_out(Usage(cost_usd=cost), None)
        exit_status = self._info.get("exit_status")
        if exit_status == "Submitted" and not transcript.calls:
            self.source.miss("run that submitted, though no command of it was found")
        if exit_status:
            # To have submitted says nothing of success; to have submitted nothing is a failure.
            gave_up = exit_status in _GAVE_UP and not self._info.get("submission")
            transcript.end("failure" if gave_up else None)
        transcript.flush()
        self._transcript, self._info, self._awaited = None, {}, 0
        self._has_replied = self._has_cost = False


def _reply_in(body: Record) -> Message | None:
    """The whole reply, if this is a response of a model API."""
    response = response_of(body)
    if not (response and response.messages):
        return None
    reply, *pieces = response.messages
    for piece in pieces:
        reply.extend(piece)
    return reply


def _unparsed_reply(extra: Record) -> Message:
    reply = _reply_in(fields(extra.get("response"))) or Message("assistant")
    reply.text.add(extra.get("model_response"))
    reply.text.has_more |= bool(reply.calls) or "response" not in extra
    return reply


def _is_result(text: str) -> bool:
    return text.startswith(_PLAIN) or bool(_RETURN_CODE.match(text))


def _result(text: str, extra: Record) -> tuple[object, Status]:
    """The command's own output, without the template around it."""
    if "raw_output" in extra:
        output = "\n".join(
            map(str, filter(None, [extra["raw_output"], extra.get("exception_info")]))
        )
        code = extra.get("returncode")
        return output, "error" if code == -1 else status_of(code)
    if text.startswith(_TIMED_OUT):
        return text.partition("</command>")[2].strip(), "error"
    if header := _RETURN_CODE.match(text):
        inner = _OUTPUT.fullmatch(text, header.end())
        return inner[1] if inner else text[header.end() :], status_of(abs(int(header[1])))
    code = _PLAIN_CODE.search(text)
    return text.removeprefix(_PLAIN), status_of(code[1]) if code else None


def _compiled(pattern: str) -> "re.Pattern[str]":
    """With RE2, since the pattern comes from the file and must not take unbounded time."""
    options = _re2.Options()
    options.dot_nl, options.log_errors = True, False
    try:
        return _re2.compile(pattern, options)
    except _re2.error:  # it looks around, say
        return _re2.compile(_FENCE, options)


FORMAT = Format("mini-swe-agent", _recognises, _MiniSweAgent.read)

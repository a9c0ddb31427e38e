"""Inspect's logs, as JSON or `.eval`. Each epoch of each sample is a session.

A sample's events are read, since they hold times, usage, subagents and what compaction removed
from its messages. The messages serve where there are no events.
"""

from collections.abc import Iterator
from typing import Any, Literal

from .api_message import Message, Result
from .content import fields, first_object, objects
from .inspect_messages import Attachments, reply_of, result_of, usage_of
from .message_replies import add_reply
from .parser import Parser
from .replies import Usage
from .source import Format, Record, Source
from .transcript import MAX_WAITING, Transcript

_AGENT = "inspect"
_OWN_CONVERSATION = ("agent", "tool", "handoff", "subtask")  # types of span
_SCORING = ("scorers", "scorer", "scanners", "scanner")
_SUCCESS, _FAILURE = ("c", "1", "1.0", "true", "yes"), ("i", "n", "0", "0.0", "false", "no")

Thread = tuple[tuple[str, str], ...]
"""The id and name of each agent or tool that an event happened in, outermost first."""


def _recognises(record: Record) -> bool:
    return {"task", "model"} <= fields(record.get("eval")).keys() or _is_sample(record)


def _is_sample(record: Record) -> bool:
    return {"id", "epoch", "target", "messages"} <= record.keys()


class _Inspect(Parser):
    leaves_out_calls = True  # those of scorers

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._eval: Record = {}

    def take(self, record: Record) -> bool:
        self._eval = fields(record.get("eval")) or self._eval
        task = self._eval.get("task") or self.source.name
        for sample in [record] if _is_sample(record) else objects(record.get("samples")):
            name = f"{task}/{sample.get('id')}_epoch_{sample.get('epoch', 1)}"
            _Sample(self, name, sample).read(self._eval.get("model"))
        return True

    def finish(self) -> None:
        """Each sample was flushed when it had been read."""


class _Sample:
    def __init__(self, parser: Parser, name: str, sample: Record) -> None:
        self._parser, self._sample = parser, sample
        old = fields(sample.get("transcript"))  # where the first logs kept both
        self._events = objects(sample.get("events") or old.get("events"))
        self._attachments = Attachments(fields(sample.get("attachments") or old.get("content")))
        self._messages = objects(sample.get("messages"))
        self._main = Transcript(parser, name, _AGENT, hold=MAX_WAITING)
        self._sessions: dict[Thread, Transcript] = {}
        self._callers: dict[str, Transcript] = {}  # by the ids of calls that have no result yet

    def read(self, model: object) -> None:
        self._main.user_turn(self._events[0].get("timestamp") if self._events else None)
        try:
            if any(event.get("event") == "model" for event in self._events):
                self._read_events()
            else:
                self._read_messages(model)
        finally:
            for transcript in self._sessions.values():
                transcript.flush()
            self._main.end(_outcome(self._sample))
            self._main.flush()

    def _read_messages(self, model: object) -> None:
        for message in map(self._attachments.resolved, self._messages):
            if message.get("role") == "assistant":
                self._add(self._main, reply_of(message), model)
            elif message.get("role") == "tool":
                self._answer(result_of(message, "content", "tool_call_id"))
            elif message.get("source") == "operator":
                self._main.user_turn()
        usages = map(usage_of, fields(self._sample.get("model_usage")).values())
        self._main.share_out(sum(usages, Usage()), None)

    def _read_events(self) -> None:
        events = [*_threaded(self._events, ())]
        run_here = {str(event.get("id")) for _, event in events if event["event"] == "tool"}
        has_asked = any(_said_in(event).get("tool_calls") for _, event in events)
        told, after_a_person = self._results_told(), self._replies_to_a_person()
        for thread, event in events:
            if event["event"] == "tool":
                self._take_tool(event, is_the_solvers=not has_asked)
                continue
            transcript, said = self._session(thread), _said_in(event)
            if said.get("id") in after_a_person:
                transcript.user_turn(event.get("timestamp"))
            reply = self._take_model(transcript, event, said)
            for call_id in (str(call.id) for call in reply.calls):
                if call_id in told and call_id not in run_here:
                    message = self._attachments.resolved(told[call_id])
                    self._answer(result_of(message, "content", "tool_call_id"))

    def _take_model(self, transcript: Transcript, event: Record, said: Record) -> Message:
        reply, output = reply_of(self._attachments.resolved(said)), fields(event.get("output"))
        provider, _, model = str(event.get("model") or "").partition("/")
        reply.time = event.get("completed") or event.get("timestamp")
        reply.error = self._attachments.resolved(event.get("error") or output.get("error"))
        if event.get("cache") != "read":
            reply.usage = usage_of(output.get("usage"))
        self._add(transcript, reply, output.get("model") or model, provider)
        return reply

    def _take_tool(self, event: Record, is_the_solvers: bool) -> None:
        """Where no reply asks for a tool, the solver makes the calls, as from the reply's text."""
        if is_the_solvers:
            args = self._attachments.resolved(event.get("arguments"))
            self._main.call(event.get("function"), args, event.get("id"))
            self._callers[str(event.get("id"))] = self._main
        if str(event.get("id")) in self._callers:
            own = {name: event.get(name) for name in ("id", "result", "error", "failed")}
            self._answer(result_of(self._attachments.resolved(own), "result", "id"))

    def _add(self, transcript: Transcript, reply: Message, *names: object) -> None:
        for what in reply.unknown:
            self._parser.source.miss(what)
        add_reply(transcript, reply, reply.calls, *names)
        self._callers |= {str(call.id): transcript for call in reply.calls}
        for result in reply.results:
            self._answer(result)

    def _answer(self, result: Result) -> None:
        transcript = self._callers.pop(str(result.call_id), self._main)
        transcript.result(result.output, result.status, result.call_id)

    def _session(self, thread: Thread) -> Transcript:
        """The first model to speak is the sample's own."""
        if not self._sessions:
            self._sessions[thread] = self._main
        elif thread not in self._sessions:
            outer = (thread[:depth] for depth in range(len(thread), 0, -1))
            parent = next(filter(None, map(self._sessions.get, outer)), self._main).session_id
            name = f"{parent}/{thread[-1][1] if thread else 'solver'}"
            self._sessions[thread] = Transcript(self._parser, name, _AGENT, parent)
        return self._sessions[thread]

    def _results_told(self) -> dict[str, Record]:
        """An agent that runs its own tools leaves their results only in what the model is sent."""
        lists = [event.get("input") for event in self._events]
        lists += [fields(self._sample.get("events_data")).get("messages"), self._messages]
        messages = (message for each in lists for message in objects(each))
        return {str(m.get("tool_call_id")): m for m in messages if m.get("role") == "tool"}

    def _replies_to_a_person(self) -> list[object]:
        """Their ids. Other messages in the user's role are a solver's own prompts."""
        ids: list[object] = []
        has_spoken = False
        for message in self._messages:
            if message.get("role") == "assistant":
                ids += [message["id"]] if has_spoken and message.get("id") else []
                has_spoken = False
            has_spoken |= message.get("source") == "operator"
        return ids


def _threaded(events: list[Record], outer: Thread) -> Iterator[tuple[Thread, Record]]:
    """The finished model and tool events, except those of scorers.

    Logs from before there were spans nest a tool's events in its own, and mark steps.
    """
    threads: dict[str, Thread | None] = {}
    for event in events:
        kind, own = event.get("event"), (str(event.get("id")), _name(event))
        is_span = kind == "span_begin"
        thread = threads.get(str(event.get("parent_id" if is_span else "span_id")), outer)
        if kind == "step" and event.get("type") == "scorer":
            return
        if is_span:
            threads[own[0]] = _inside(event.get("type"), own, thread)
        elif thread is not None and not event.get("pending"):
            if kind in ("model", "tool"):
                yield thread, event
            yield from _threaded(objects(event.get("events")), (*thread, own))


def _said_in(event: Record) -> Record:
    return fields(first_object(fields(event.get("output")).get("choices")).get("message"))


def _inside(span_type: object, own: tuple[str, str], outer: Thread | None) -> Thread | None:
    if outer is None or span_type in _SCORING:
        return None
    return (*outer, own) if span_type in _OWN_CONVERSATION else outer


def _name(event: Record) -> str:
    return str(event.get("name") or event.get("function"))


def _outcome(sample: Record) -> Literal["success", "failure"] | None:
    """By the first scorer, if it says wholly right or wholly wrong."""
    score: Any = next(iter(fields(sample.get("scores")).values()), sample.get("score"))
    value = str(fields(score).get("value")).lower()
    return "success" if value in _SUCCESS else "failure" if value in _FAILURE else None


FORMAT = Format(_AGENT, _recognises, _Inspect.read)

"""ATIF, Harbor's trajectory format, with its subagents and continuations."""

from collections import deque
from collections.abc import Iterator

from ...schemas.events import Event
from .content import arguments, fields, objects, text_of
from .parser import Parser
from .replies import Usage
from .source import Format, Record, Source
from .transcript import Transcript

_NO_TEXT = "(no assistant text)"  # what some converters write for an empty message


def _recognises(record: Record) -> bool:
    return str(record.get("schema_version")).startswith("ATIF") or any(
        "step_id" in step and "source" in step for step in objects(record.get("steps"))
    )


class _Atif(Parser):
    leaves_out_calls = True  # those in copied context

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._transcript: Transcript | None = None
        self._parent: str | None = None
        self._models: dict[Transcript, object] = {}  # for steps that name none
        self._carried: Transcript | None = None  # the session that this file continues
        self._referred: deque[tuple[Source, str | None, Transcript | None]] = deque()

    def events(self) -> Iterator[Event]:
        first = self.source
        yield from super().events()
        while self._referred:
            self.source, self._parent, self._carried = self._referred.popleft()
            yield from super().events()
            first.results += self.source.results
            first.missed += self.source.missed

    def take(self, record: Record) -> bool:
        if self._transcript is None or not self.source.continued:
            self.finish()
            self._transcript = self._carried or self._start(record, self._parent)
            self._carried = None
        self._take_trajectory(self._transcript, record)
        return True

    def _start(self, header: Record, parent: str | None) -> Transcript:
        agent = str(fields(header.get("agent")).get("name") or "atif")[:256]
        name = header.get("session_id")
        if parent and name in (None, parent):  # from v1.7 a subagent may share its parent's id
            name = f"{parent}/{header.get('trajectory_id') or agent}"
        return Transcript(self, name or header.get("trajectory_id"), agent, parent)

    def _take_trajectory(self, transcript: Transcript, trajectory: Record) -> None:
        if model := fields(trajectory.get("agent")).get("model_name"):
            self._models[transcript] = model
        for step in objects(trajectory.get("steps")):
            if step.get("is_copied_context"):
                self.source.skip()
            else:
                self._take_step(transcript, step)
        for embedded in objects(trajectory.get("subagent_trajectories")):
            subagent = self._start(embedded, transcript.session_id)
            self._take_trajectory(subagent, embedded)
            subagent.flush()
            self._models.pop(subagent, None)
        self._refer(trajectory.get("continued_trajectory_ref"), self._parent, transcript)

    def _take_step(self, transcript: Transcript, step: Record) -> None:
        results = objects(fields(step.get("observation")).get("results"))
        for result in results:
            for reference in objects(result.get("subagent_trajectory_ref")):
                self._refer(reference.get("trajectory_path"), transcript.session_id, None)
        if step.get("source") == "user":
            transcript.user_turn(step.get("timestamp"))
        calls, metrics = objects(step.get("tool_calls")), fields(step.get("metrics"))
        if step.get("source") != "agent" and not calls:
            return
        if step.get("source") == "agent" and step.get("llm_call_count") != 0:
            model, message = step.get("model_name"), step.get("message")
            transcript.reply(step.get("timestamp"), model or self._models.get(transcript))
            transcript.say(None if message == _NO_TEXT else message, step.get("reasoning_content"))
        else:
            transcript.begin_calls(step.get("timestamp"))
        transcript.spend(Usage.of(metrics, metrics.get("cost_usd")))
        for call in calls:
            args = arguments(call.get("arguments"))
            transcript.call(call.get("function_name"), args, call.get("tool_call_id"))
        # Terminus names no call, and shows one screen after the last of a step's commands.
        unnamed = len(results) == 1 and len(calls) > 1 and not results[0].get("source_call_id")
        for _ in calls[1:] if unnamed else ():
            transcript.result(None)
        for result in results:
            status = "error" if fields(result.get("extra")).get("is_error") else None
            transcript.result(text_of(result.get("content")), status, result.get("source_call_id"))

    def _refer(self, name: object, parent: str | None, carried: Transcript | None) -> None:
        if name and (source := self.source.beside(str(name))):
            self._referred.append((source, parent, carried))

    def finish(self) -> None:
        if self._transcript:
            self._transcript.flush()
            self._models.pop(self._transcript, None)
        self._transcript = None


FORMAT = Format("atif", _recognises, _Atif.read)

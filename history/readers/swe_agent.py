"""SWE-agent: `*.traj`. The tool is the first word of an action; there are no ids or times."""

from .content import amount, arguments, fields, objects, text_of
from .parser import Parser
from .replies import Usage
from .source import Format, Record, Source
from .transcript import MAX_WAITING, Transcript


def _recognises(record: Record) -> bool:
    steps, history = objects(record.get("trajectory")), objects(record.get("history"))
    return any("action" in step and "observation" in step for step in steps) or any(
        "role" in message and ("agent" in message or "action" in message) for message in history
    )


class _SweAgent(Parser):
    """`history` repeats the steps, and is used only where `trajectory` has none."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._transcript: Transcript | None = None
        self._history: list[Record] = []
        self._info: Record = {}
        self._using: str | None = None
        self._model: object = None

    def take(self, record: Record) -> bool:
        if self._transcript is None or not self.source.continued:
            self.finish()
            name = record.get("instance_id")
            self._transcript = Transcript(self, name, "swe-agent", hold=MAX_WAITING)
        self._info = fields(record.get("info")) or self._info
        agent = fields(fields(arguments(record.get("replay_config"))).get("agent"))
        self._model = fields(agent.get("model")).get("name") or self._model
        steps = objects(record.get("trajectory"))
        if steps and self._using != "history":
            self._using, self._history = "trajectory", []
            for step in steps:
                _take_step(self._transcript, step)
                self._transcript.result(step.get("observation"))
        if self._using != "trajectory":
            self._history += (m for m in objects(record.get("history")) if not m.get("is_demo"))
            if len(self._history) > 2 * MAX_WAITING:  # too long to wait for a trajectory
                self._using = "history"
                self._take_history(self._transcript)
        return True

    def _take_history(self, transcript: Transcript) -> None:
        for message in self._history:
            if message.get("role") == "assistant":
                _take_step(transcript, message)
            elif transcript.calls or message.get("role") == "tool":
                transcript.result(text_of(message.get("content")))
        self._history = []

    def finish(self) -> None:
        if (transcript := self._transcript) is None:
            return
        self._take_history(transcript)
        stats = fields(self._info.get("model_stats"))
        sent, received = amount(stats.get("tokens_sent")), amount(stats.get("tokens_received"))
        total = Usage(input=sent, output=received, cost_usd=amount(stats.get("instance_cost")))
        transcript.share_out(total, self._model)
        if exit_status := self._info.get("exit_status"):
            # To have submitted says nothing of success; to have submitted nothing is a failure.
            gave_up = str(exit_status).startswith("exit_") and not self._info.get("submission")
            transcript.end("failure" if gave_up else None)
        transcript.flush()
        self._transcript, self._info, self._using, self._model = None, {}, None, None


def _take_step(transcript: Transcript, step: Record) -> None:
    transcript.reply()
    action = str(step.get("action") or "").strip()
    whole = step.get("response") or step.get("content")  # with the action written in it
    transcript.say(step.get("thought") if action else whole or step.get("thought"))
    if action:
        transcript.call(action.split(maxsplit=1)[0], {"command": action})


FORMAT = Format("swe-agent", _recognises, _SweAgent.read)

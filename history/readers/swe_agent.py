"""SWE-agent: `*.traj`. The tool is the first word of an action; there are no ids or times."""

from .content import amount, fields, objects, text_of
from .source import Format, Record, Source
from .transcript import MAX_WAITING, Parser, Transcript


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

    def take(self, record: Record) -> bool:
        if self._transcript is None or not self.source.continued:
            self.finish()
            name = record.get("instance_id")
            self._transcript = Transcript(self, name, "swe-agent", hold=MAX_WAITING)
        self._info = fields(record.get("info")) or self._info
        steps = objects(record.get("trajectory"))
        if steps and self._using != "history":
            self._using, self._history = "trajectory", []
            for step in steps:
                if not _take_action(self._transcript, step):
                    self.source.skip()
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
                _take_action(transcript, message)
            elif transcript.calls or message.get("role") == "tool":
                transcript.result(text_of(message.get("content")))
        self._history = []

    def finish(self) -> None:
        if (transcript := self._transcript) is None:
            return
        self._take_history(transcript)
        stats = fields(self._info.get("model_stats"))
        tokens = amount(stats.get("tokens_sent")) + amount(stats.get("tokens_received"))
        transcript.share_out(tokens, amount(stats.get("instance_cost")))
        if exit_status := self._info.get("exit_status"):
            # To have submitted says nothing of success; to have submitted nothing is a failure.
            gave_up = str(exit_status).startswith("exit_") and not self._info.get("submission")
            transcript.end("failure" if gave_up else None)
        transcript.flush()
        self._transcript, self._info, self._using = None, {}, None


def _take_action(transcript: Transcript, step: Record) -> bool:
    transcript.reply()
    if action := str(step.get("action") or "").strip():
        transcript.call(action.split(maxsplit=1)[0], {"command": action})
    return bool(action)


FORMAT = Format("swe-agent", _recognises, _SweAgent.read)

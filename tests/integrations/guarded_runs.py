"""One run of a coding CLI against a scripted model, and what Loopwarden made of it."""

import re
import time
from dataclasses import dataclass
from subprocess import CompletedProcess

from loopwarden.schemas import SessionEnd, ToolCall, decode_event
from tests.support.gateway import judged
from tests.support.kafka import eventually, records
from tests.support.scripted_model import ScriptedModel

TASK, SUBTASK = "Mend the build", "Survey the sources"
WORDS = "apple birch cedar daisy elder fennel ginger hazel iris juniper kale laurel".split()  # noqa: SIM905


@dataclass
class Run:
    done: CompletedProcess
    model: ScriptedModel
    events: list
    decisions: list

    @property
    def session_id(self):
        return self.events[0].session_id

    @property
    def calls(self):
        return [event for event in self.events if isinstance(event, ToolCall)]

    @property
    def actions(self):
        return [decision.action for decision in self.decisions]

    def was_told(self, action, task=TASK):
        """Whether the model heard that decision's advice. Codex drops a denial's full stop."""
        decision = next(each for each in self.decisions if each.action == action)
        return decision.advice.rstrip(".") in self.model.heard(task)


def guarded_run(coding_cli, gateway, agent, scripts, *flags, **options):
    """The model pauses before each reply, for as long as a worker may take to decide."""
    with ScriptedModel(scripts, pause=0.4) as model:
        done = coding_cli.run(model.url, TASK, *flags, **options)
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    if "SessionEnd" not in coding_cli.hooks["hooks"]:  # as in Codex's released settings
        session_id = re.search(r"session id: (.+)", done.stderr)[1]
        end = {"type": "session_end", "session_id": session_id, "agent": agent, "ts": time.time()}
        gateway.post("/v1/events", end)

    def events_to_the_end():
        found = records(gateway.connection, gateway.connection.topics.events)
        events = [each for r in found if (each := decode_event(r.value)).agent == agent]
        return any(type(e) is SessionEnd and not e.parent_session_id for e in events) and events

    events = sorted(eventually(events_to_the_end), key=lambda event: event.ts)
    sessions = dict.fromkeys(event.session_id for event in events)
    return Run(done, model, events, [each for s in sessions for each in judged(gateway, s)])

import json
import random

import pytest

from loopwarden.history.outcomes import Label
from loopwarden.schemas import ToolCall, encode


class History:
    """Made-up runs. Good ones take `usual` to twice `usual` calls; bad ones wander or loop."""

    def __init__(self):
        self.events, self.labels, self.random = [], {}, random.Random(7)

    def add(self, agent, successes, failures, usual=4):
        for _ in range(successes):
            self.run(agent, "success", range(self.random.randint(usual, 2 * usual)))
        for number in range(failures):
            self.run(agent, "failure", range(8 * usual) if number % 2 else [0] * 8 * usual)
        return self

    def run(self, agent, outcome, files, task=None):
        name = f"run-{len(self.labels)}"
        self.labels[name] = Label(name, outcome, task=task)
        for seq, file in enumerate(files):
            call = {"tool": "read", "args": {"file": file}, "output": f"contents of {file}"}
            use = {"ts": 1000.0 + 10 * seq, "cost_usd": 0.25}
            self.events.append(ToolCall(session_id=name, seq=seq, agent=agent, **call, **use))

    def save(self, folder):
        (folder / "runs.jsonl").write_bytes(b"\n".join(map(encode, self.events)))
        lines = ({"session_id": k, "outcome": v.outcome} for k, v in self.labels.items())
        (folder / "labels.jsonl").write_text("\n".join(map(json.dumps, lines)))


@pytest.fixture
def history():
    return History()

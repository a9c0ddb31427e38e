"""The steps in CONTRIBUTING.md are enough to add a rule or an event type to the source."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from loopwarden.schemas import Policy
from tests.support.data import ROOT
from tests.support.docs import block_with
from tests.test_layout import LAYERS


class Copy:
    def __init__(self, folder):
        self.folder, self.root = folder, folder / "loopwarden"
        ignored = shutil.ignore_patterns("js", "__pycache__")
        for name in (*LAYERS, "docs"):
            shutil.copytree(ROOT / name, self.root / name, ignore=ignored)

    def replace(self, path, old, new):
        text = (self.root / path).read_text()
        assert text.count(old) == 1
        (self.root / path).write_text(text.replace(old, new))

    def append(self, path, text):
        with (self.root / path).open("a") as file:
            file.write(text)

    def python(self, *arguments, stdin=None):
        options = {"cwd": self.folder, "env": os.environ | {"PYTHONPATH": str(self.folder)}}
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def replay(self, events, *options):
        lines = "".join(json.dumps({"session_id": "s"} | event) + "\n" for event in events)
        shown = self.python("-m", "loopwarden.cli", "replay", "--json", *options, "-", stdin=lines)
        return [*map(json.loads, shown.splitlines())]


@pytest.fixture
def copy(tmp_path):
    return Copy(tmp_path)


SAVED_AFTER_EVERY_CALL = """
from loopwarden.detectors import Session, judge
from loopwarden.schemas import Policy, ToolCall

policy, saved = Policy({"defaults": {"failure_streak": {"max_failures": 3}}}), Session().dump()
for seq in range(4):
    session, call = Session.load(saved), ToolCall(session_id="s", tool="t", status="error")
    print(*(decision.reason for decision in judge(policy, session, call)), end="|")
    saved = session.dump()
print(Policy().hash, policy.hash != Policy().hash)
"""


def test_a_rule_takes_one_file_and_one_list(copy, tmp_path):
    copy.append("detectors/rules/failure_streak.py", block_with("CONTRIBUTING.md", "class Streak"))
    listing = "detectors/rules/__init__.py"
    copy.replace(listing, "from .base", "from .failure_streak import FailureStreak\nfrom .base")
    copy.replace(listing, "    Silence,\n", "    Silence,\n    FailureStreak,\n")
    failure = {"tool": "t", "status": "error"}
    assert [d["seq"] for d in copy.replay([failure] * 100)] == [99]

    copy.python(copy.root / "docs/generate.py")
    assert "`failure_streak.max_failures` | `100`" in (copy.root / "docs/policy.md").read_text()
    (policy := tmp_path / "policy.toml").write_text("[defaults.failure_streak]\nmax_failures = 3")
    events = [failure, failure, {"tool": "t"}, *[failure] * 6, {"type": "user_turn"}, failure]
    decisions = copy.replay(events, "--policy", policy)
    assert [(d["seq"], d["action"]) for d in decisions] == [
        (5, "stop"),
        (8, "escalate"),
        (9, "continue"),
    ]
    assert "for failing again and again" in decisions[1]["reason"]
    printed = copy.python("-c", SAVED_AFTER_EVERY_CALL)
    assert printed == f"||3 calls in a row failed||{Policy().hash} True\n"


SCRUBBED = """
from loopwarden.client import Scrubber
from loopwarden.schemas import event_from

event = event_from({"session_id": "s", "type": "compaction", "summary": "TOKEN=hunter2"})
print(Scrubber().event(event).summary, Scrubber(private=True).event(event).summary)
"""


def test_an_event_type_takes_three_files(copy):
    definition = 'class Compaction(Event, kw_only=True, tag="compaction"):\n    summary: Any = None'
    copy.replace("schemas/events.py", "\nEVENT_TYPES:", f"\n{definition}\n\n\nEVENT_TYPES:")
    copy.replace("schemas/events.py", "Probe, Review),", "Probe, Review, Compaction),")
    handler = "def forget_outputs(context, event):\n    context.session.memory.forget_outputs()\n"
    copy.append("detectors/handlers.py", handler)
    table = "detectors/transitions.py"
    copy.replace(table, "    Checkpoint,\n", "    Checkpoint,\n    Compaction,\n")
    copy.replace(
        table, "    Tick: ", "    Compaction: Transition(handlers.forget_outputs),\n    Tick: "
    )

    read = {"tool": "cat", "args": "a.py", "output": "x = 1"}
    shown = copy.replay([read, read, {"type": "compaction"}, read], "--session", "s")
    assert [each["progress_rule"] or each["type"] for each in shown] == [
        *("new_output", "same_answer", "compaction", "new_output")
    ]
    redacted, private = copy.python("-c", SCRUBBED).rsplit(" ", 1)
    assert redacted.startswith("TOKEN=[redacted") and private.startswith("sha256:")

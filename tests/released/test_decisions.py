"""The decisions on fixed inputs, pinned byte for byte.

A change that is meant to move decisions records them again, and its commit says which moved:

    python -m tests.released.test_decisions
"""

import gzip
import hashlib
import json
from functools import partial
from pathlib import Path

import pytest

from loopwarden.detectors import Warden
from loopwarden.history.readers import Reading
from loopwarden.schemas import encode, event_from, load_policy
from tests.detectors.scenarios import HEALTHY, STUCK, steps
from tests.support.data import DATA, needs
from tests.support.random_logs import POLICIES, random_log
from tests.support.runs import session

RECORD = Path(__file__).with_name("decisions.json")
PINNED = json.loads(RECORD.read_text())


def on_random_logs(policy):
    for seed in range(150):
        warden = Warden(policy)
        for event, at in random_log(seed):
            yield from warden.judge(event, at)


def on_runs(runs, policy=None):
    for events in runs:
        warden = Warden(policy)
        for event in events:
            yield from warden.judge(event)


def on_scenarios(scenarios):
    return on_runs(session(steps(run), gap) for run in scenarios.values() for gap in (None, 5))


def on_event_files(folder, pattern, preset="default"):
    return on_runs(map(events_in, sorted((DATA / folder).glob(pattern))), load_policy(preset))


def events_in(path):
    """Without lines that are no event of format 1, such as labels and models' turns."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as lines:
        for record in map(json.loads, lines):
            if "session_id" in record and record.get("type") != "model_turn":
                yield event_from(record)


def on_transcripts():
    return on_runs(Reading([path]) for path in sorted((DATA / "transcripts").glob("*/")))


OWN = {f"random logs, {name}": partial(on_random_logs, each) for name, each in POLICIES.items()}
OWN["stuck scenarios"] = partial(on_scenarios, STUCK)
OWN["healthy scenarios"] = partial(on_scenarios, HEALTHY)
# Each name begins with its folder of the outside data.
OUTSIDE = {
    "cases": partial(on_event_files, "cases", "*.jsonl"),
    "cases-2": partial(on_event_files, "cases-2", "*.jsonl"),
    "corpus": partial(on_event_files, "corpus", "*.gz"),
    "corpus, eager": partial(on_event_files, "corpus", "*.gz", "eager"),
    "corpus, cautious": partial(on_event_files, "corpus", "*.gz", "cautious"),
    "corpus-2026": partial(on_event_files, "corpus-2026", "*.gz"),
    "transcripts": on_transcripts,
}
INPUTS = OWN | OUTSIDE


def summary(decisions):
    lines = [*map(encode, decisions)]
    digest = hashlib.sha256(b"\n".join(lines)).hexdigest()
    return f"{len(lines)} decisions, sha256 {digest[:16]}"


@pytest.mark.parametrize(
    "name", [*OWN, *(pytest.param(name, marks=needs(name.partition(",")[0])) for name in OUTSIDE)]
)
def test_the_decisions_are_as_recorded(name):
    assert summary(INPUTS[name]()) == PINNED[name]


if __name__ == "__main__":
    recorded = {name: summary(decisions()) for name, decisions in INPUTS.items()}
    RECORD.write_text(json.dumps(recorded, indent=2) + "\n")

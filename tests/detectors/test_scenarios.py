"""The default policy on whole runs: our own, the outside cases and the corpus."""

import gzip
import json
from collections import Counter

import pytest

from loopwarden.detectors import Warden
from loopwarden.schemas import ToolCall, decode_event, load_policy
from tests.detectors.scenarios import HEALTHY, STUCK, steps
from tests.support.data import DATA, needs
from tests.support.runs import judged, stopped_at


def cases_in(folder):
    expected = DATA / folder / "expected.jsonl"
    cases = map(json.loads, expected.read_text().splitlines()) if expected.exists() else [{}]
    return [pytest.param(folder, c, marks=needs(folder), id=c.get("case", folder)) for c in cases]


@pytest.mark.parametrize("name", STUCK)
def test_a_stuck_run_is_warned_and_then_stopped(name):
    decisions = judged(steps(STUCK[name]), gap=5)
    assert [decision.action for decision in decisions][-3:] == ["warn", "stop", "escalate"]
    assert 4 <= stopped_at(decisions) <= 24


@pytest.mark.parametrize("preset", ["default", "cautious"])
@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_run_is_not_stopped(name, preset):
    assert stopped_at(judged(steps(HEALTHY[name]), gap=5, policy=load_policy(preset))) is None


def test_the_presets_are_in_order_of_patience():
    run = steps(STUCK["guessing_column_names"])
    stops = [
        stopped_at(judged(run, policy=load_policy(p))) for p in ("eager", "default", "cautious")
    ]
    assert stops[0] < stops[1] < stops[2]


@pytest.mark.parametrize(("folder", "case"), [*cases_in("cases"), *cases_in("cases-2")])
def test_a_reported_case(folder, case):
    warden = Warden()
    lines = (DATA / folder / f"{case['case']}.jsonl").read_bytes().splitlines()
    stop = stopped_at(decision for line in lines for decision in warden.judge(decode_event(line)))
    if case["expect"] == "no_stop":
        assert stop is None
    else:
        assert case["not_before"] <= stop <= case["by"]


def scores(corpus):
    """Scored here by the definitions alone, as a check on `replay --labels` too."""
    warden, calls, stops = Warden(), Counter(), {}
    for path in (DATA / corpus).glob("*.events.jsonl.gz"):
        with gzip.open(path) as lines:
            for event in map(decode_event, lines):
                calls[event.session_id] += type(event) is ToolCall
                if any(decision.halts for decision in warden.judge(event)):
                    stops.setdefault(event.session_id, calls[event.session_id])
    assert max(len(session.dump()) for session in warden.sessions.values()) <= 10_000
    labels = [*map(json.loads, (DATA / corpus / "labels.jsonl").read_text().splitlines())]
    cut = {name: calls[name] - made for name, made in stops.items()}
    good = [run for run in labels if run["outcome"] == "success"]
    failed = [run["session_id"] for run in labels if run["outcome"] == "failure"]
    successes = Counter(run["source"] for run in good)
    false = Counter(run["source"] for run in good if cut.get(run["session_id"]))
    saved = sum(cut.get(name, 0) for name in failed) / sum(calls[name] for name in failed)
    return successes, false, saved


@needs("corpus")
def test_the_corpus_targets():
    successes, false, saved = scores("corpus")
    assert false.total() / successes.total() <= 0.003
    assert all(false[source] / count <= 0.025 for source, count in successes.items())
    assert saved >= 0.11


@needs("corpus-2026")
def test_at_most_one_good_run_of_a_recent_agent_is_stopped():
    _, false, _ = scores("corpus-2026")
    assert false.total() <= 1

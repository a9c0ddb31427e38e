"""Transcripts that real programs wrote, against what is known of each."""

import json

import pytest

from loopwarden.detectors import Warden
from loopwarden.history.readers import Reading
from loopwarden.schemas import ModelTurn, Policy, ToolCall
from tests.support.data import DATA, needs
from tests.support.transcripts import calls, events_with_turns, outline, turns

FOLDER = DATA / "transcripts-2"
LINES = (FOLDER / "expected.jsonl").read_bytes().splitlines() if FOLDER.is_dir() else []

pytestmark = needs("transcripts-2")


@pytest.mark.parametrize("expected", [*map(json.loads, LINES)], ids=lambda line: line["file"])
def test_its_calls_are_read_without_a_complaint_and_judged_rightly(expected):
    reading, warden = Reading([FOLDER / expected["file"]], model_turns=True), Warden(Policy())
    events = list(reading)
    stopped = any(decision.is_kill for event in events for decision in warden.judge(event))
    assert reading.report.errors + reading.report.warnings == []
    assert sum(isinstance(event, ToolCall) for event in events) == expected["tool_calls"]
    assert any(isinstance(event, ModelTurn) for event in events)
    assert expected["stopped"] in (stopped, None)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("claude-code", 4),
        ("codex", 20),
        ("codex-code-mode", 20),
        ("gemini-cli", 6),
        ("opencode", 20),
    ],
)
def test_a_request_of_a_cli_shows_the_same_call_failing_alike(name, count):
    found = calls(FOLDER / "requests" / f"{name}.json")
    assert len(found) == count and len({call.output for call in found[:4]}) == 1


@pytest.mark.parametrize(
    ("name", "failed", "replies", "people"),
    [
        ("codex-code-mode-healthy.jsonl", 0, 11, 1),
        ("codex-code-mode-cycle.jsonl", 8, 25, 1),
        ("codex-command-header.jsonl", 1, 20, 4),
        ("gemini-cli-healthy.jsonl", 0, 11, 1),
        ("gemini-cli-cycle.jsonl", 3, 9, 1),
        ("gemini-cli-2025.json", 1, 14, 5),
        ("opencode-repeat.json", 20, 21, 1),
        ("claude-code-result-first.jsonl", 8, 133, 6),
        ("cline.json", 1, 21, 2),
        ("inspect.json", 0, 5, 1),
        ("mini-swe-agent.traj.json", 12, 46, 1),
    ],
)
def test_its_failures_replies_and_people(name, failed, replies, people):
    events = events_with_turns(FOLDER / name)
    assert sum(call.status == "error" for call in calls(FOLDER / name)) == failed
    assert sum(isinstance(event, ModelTurn) for event in events) == replies
    assert outline(events).count("U") == people


def test_the_turns_add_up_to_the_totals_in_the_files():
    mini, inspect = turns(FOLDER / "mini-swe-agent.traj.json"), turns(FOLDER / "inspect.json")
    assert sum(turn.cost_usd for turn in mini) == pytest.approx(0.4260934)
    assert sum(turn.total_tokens for turn in inspect) == 15_516

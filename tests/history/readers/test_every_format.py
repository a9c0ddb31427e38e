"""Checks that every format has to pass."""

import gzip
import json
import random
from collections import Counter

import pytest
import zstandard

from loopwarden.history.readers import values
from loopwarden.schemas import ToolCall, decode_event, encode
from tests.support.data import DATA, needs
from tests.support.transcripts import FIXTURES, SAMPLES, calls, read, sample, write_lines

every_format = pytest.mark.parametrize("name", SAMPLES)
TEN_O_CLOCK = 1772445600

SAVED_AS = {
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "blank lines": lambda data: b"\n \n" + data.replace(b"\n", b"\n\n"),
    "no last newline": bytes.rstrip,
    "gzip": gzip.compress,
    "zstd": zstandard.compress,
    "zstd frames": lambda data: zstandard.compress(data[:99]) + zstandard.compress(data[99:]),
    "all at once": lambda data: gzip.compress(b"\xef\xbb\xbf\r\n" + data.replace(b"\n", b"\r\n")),
}


@pytest.mark.parametrize(
    ("name", "tool", "status", "timed", "tokens", "cost"),
    [
        ("events.jsonl", "bash", "error", True, None, 0.25),
        ("gptme.jsonl", "shell", "error", True, 100, 0.25),
        ("claude-code.jsonl", "Bash", "error", True, 100, None),
        ("codex.jsonl", "exec_command", "error", True, 100, None),
        ("gemini-cli.jsonl", "run_shell_command", "error", True, 100, None),
        ("opencode.json", "bash", "error", True, 100, 0.25),
        ("cline.json", "execute_command", "error", True, 100, 0.25),
        ("openai-chat.json", "bash", None, False, None, None),
        ("anthropic-messages.json", "Bash", "error", False, None, None),
        ("openai-responses.jsonl", "bash", None, True, 100, None),
        ("bedrock-converse.jsonl", "bash", "error", True, 100, None),
        ("gemini-contents.json", "bash", None, False, None, None),
        ("mini-swe-agent.traj.json", "bash", "error", True, 100, 0.25),
        ("inspect.json", "bash", "error", True, 100, 0.25),
        ("swe-agent.traj", "pytest", None, False, 100, 0.25),
        ("openhands-v0.json", "execute_bash", "error", True, 100, None),
        ("openhands-v1.jsonl", "terminal", "error", True, None, None),
        ("atif.json", "bash", None, True, 100, 0.25),
    ],
)
def test_a_call_has_all_that_its_format_records(name, tool, status, timed, tokens, cost):
    events, report = read(FIXTURES / name)
    first, *_, last = calls(FIXTURES / name)
    assert (first.tool, first.status, first.tokens, first.cost_usd) == (tool, status, tokens, cost)
    assert list(first.args.values()) == ["pytest"]
    assert "FAILED test_café" in first.output
    assert first.ts == (TEN_O_CLOCK + 5 if timed else None)
    assert (last.output, last.status) == ("1 passed", status and "ok")
    assert [name.startswith(format) for format in report.formats] == [True]
    turns = [event for event in events if type(event).__name__ == "UserTurn"]
    assert len(turns) == (name != "swe-agent.traj")


@every_format
@pytest.mark.parametrize("how", SAVED_AS)
def test_how_a_file_was_saved_makes_no_difference(name, how, tmp_path):
    (tmp_path / name).write_bytes(SAVED_AS[how]((FIXTURES / name).read_bytes()))
    assert calls(tmp_path / name) == calls(FIXTURES / name)


@every_format
@pytest.mark.parametrize("layout", [{}, {"indent": 2}, {"indent": 2, "sort_keys": True}])
@pytest.mark.parametrize("streamed", [False, True])
def test_nor_does_its_layout(name, layout, streamed, tmp_path, monkeypatch):
    expected = calls(FIXTURES / name)
    if streamed:
        monkeypatch.setattr(values, "_READ_WHOLE", 0)
    (tmp_path / name).write_text(json.dumps(sample(name), **layout))
    assert calls(tmp_path / name) == expected


@every_format
def test_a_half_written_end_loses_nothing_before_it(name, tmp_path):
    data = (FIXTURES / name).read_bytes()
    (tmp_path / name).write_bytes(data + b'{"role": "us' if name.endswith("l") else data[:-2])
    events, report = read(tmp_path / name)
    assert [e for e in events if isinstance(e, ToolCall)] == calls(FIXTURES / name)
    assert report.errors == []
    assert ["half-written" in warning for warning in report.warnings] == [True]


@every_format
def test_converted_events_read_back_the_same(name, tmp_path):
    events, _ = read(FIXTURES / name)
    assert [decode_event(encode(event)) for event in events] == events
    (tmp_path / "out.jsonl").write_bytes(b"\n".join(map(encode, events)))
    assert read(tmp_path / "out.jsonl")[0] == events


@every_format
def test_a_field_of_the_wrong_type_never_crashes_a_reader(name, tmp_path):
    chance = random.Random(name)
    odd = [None, 7, -1e300, True, "", "x", [], [None], [{}], {}, {"type": []}]

    def spoiled(value):
        if chance.random() < 0.04:
            return chance.choice(odd)
        if isinstance(value, dict):
            return {key: spoiled(item) for key, item in value.items()}
        return [*map(spoiled, value)] if isinstance(value, list) else value

    original = sample(name)
    for _ in range(150):
        records = [*map(spoiled, original)] if name.endswith("l") else [spoiled(original)]
        events, _ = read(write_lines(tmp_path / name, records))
        assert [decode_event(encode(event)) for event in events] == events


@needs("transcripts")
def test_recorded_transcripts_give_their_known_calls():
    folder = DATA / "transcripts"
    for expected in map(json.loads, (folder / "expected.jsonl").read_text().splitlines()):
        events, report = read(folder / expected["file"])
        tools = Counter(event.tool for event in events if isinstance(event, ToolCall))
        assert (tools, report.errors) == (expected["tools"], []), expected["file"]
        assert report.formats[expected["format"]].calls == expected["tool_calls"]

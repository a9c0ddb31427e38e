"""Inspect's logs. `tests/integrations/test_eval_logs.py` has Inspect itself write some."""

import json
import zipfile

import pytest
import zstandard

from loopwarden.history.readers import inspect_archive
from tests.support.transcripts import (
    FIXTURES,
    calls,
    events_with_turns,
    outline,
    read,
    sample,
    turns,
    write_document,
)

LOG = sample("inspect.json")
HEADER, [SAMPLE] = {"eval": LOG["eval"]}, LOG["samples"]
MODEL, TOOL, MODEL_2, TOOL_2 = SAMPLE["events"]


@pytest.fixture
def log(tmp_path):
    return lambda **own: write_document(tmp_path / "log.json", LOG | {"samples": [SAMPLE | own]})


def write_eval(path, members, zstd=False):
    with zipfile.ZipFile(
        path, "w", zipfile.ZIP_STORED if zstd else zipfile.ZIP_DEFLATED
    ) as archive:
        for name, value in members.items():
            data = json.dumps(value).encode()
            frames = zstandard.compress(data[:9]) + zstandard.compress(data[9:])
            archive.writestr(name, frames if zstd else data)
            if zstd:
                archive.getinfo(name).compress_type = 93
                archive.getinfo(name).file_size = len(data)
    return path


@pytest.mark.parametrize("zstd", [False, True])
@pytest.mark.parametrize("header", ["header.json", "_journal/start.json"])
def test_an_eval_file_reads_as_the_json_does(tmp_path, header, zstd):
    members = {"samples/1_epoch_1.json": SAMPLE, "summaries.json": [SAMPLE], header: HEADER}
    write_eval(tmp_path / "log.eval", members, zstd)
    assert events_with_turns(tmp_path) == events_with_turns(FIXTURES / "inspect.json")


def test_a_sample_over_the_limit_is_refused_and_the_rest_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(inspect_archive, "MAX_VALUE_BYTES", 9000)
    members = {"header.json": HEADER, "samples/0.json": "x" * 9000, "samples/1.json": SAMPLE}
    _, report = read(write_eval(tmp_path / "log.eval", members))
    [error] = report.errors
    assert "samples/0.json: it is 9,002 bytes; the limit is 9,000" in error and report.calls == 2


def test_a_damaged_eval_file_is_an_error_and_never_a_crash(tmp_path):
    path = write_eval(
        tmp_path / "log.eval", {"header.json": HEADER, "samples/1.json": SAMPLE}, True
    )
    whole = path.read_bytes()
    path.write_bytes(whole[:-30])
    assert "cut short" in read(path)[1].errors[0]
    for place in range(4, len(whole), 3):
        path.write_bytes(whole[:place] + b"\xff" + whole[place + 1 :])
        assert read(path)[1].calls <= 2


def test_another_zip_file_in_a_folder_is_passed_over(tmp_path):
    report = read(write_eval(tmp_path / "notes.docx", {"a.xml": ""}).parent)[1]
    assert (report.errors, len(report.passed_over)) == ([], 1)


@pytest.mark.parametrize(
    ("value", "outcome"),
    [("C", "success"), (1.0, "success"), ("I", "failure"), (False, "failure"), (0.5, None)],
)
def test_the_score_is_the_outcome(log, value, outcome):
    end = events_with_turns(log(scores={"tests": {"value": value}}))[-1]
    assert (end.session_id, end.outcome) == ("fix/1_epoch_1", outcome)


def test_a_subagent_is_a_child_and_a_grader_is_left_out(log):
    def within(kind, *events):
        begin = {"event": "span_begin", "id": kind, "type": kind, "name": "helper"}
        return [begin, *(event | {"span_id": kind} for event in events)]

    events = [MODEL, TOOL, *within("agent", MODEL_2, TOOL_2), *within("scorer", MODEL)]
    assert sorted((t.session_id, t.parent_session_id) for t in turns(log(events=events))) == [
        ("fix/1_epoch_1", None),
        ("fix/1_epoch_1/helper", "fix/1_epoch_1"),
    ]


def test_older_logs_nest_a_tools_events_and_count_the_cache_in_the_input(log):
    usage = {"input_tokens": 90, "input_tokens_cache_read": 80, "total_tokens": 90}
    old = MODEL | {"output": MODEL["output"] | {"usage": usage}}
    events = [old, TOOL | {"events": [MODEL_2, TOOL_2]}, {"event": "step", "type": "scorer"}, MODEL]
    assert sorted((t.session_id, t.input_tokens) for t in turns(log(events=events))) == [
        ("fix/1_epoch_1", 90),
        ("fix/1_epoch_1/bash", 90),
    ]


def test_an_agent_that_runs_its_own_tools_has_results_too(log):
    told = {"role": "tool", "tool_call_id": "c0", "content": "attachment://a1"}
    first, second = calls(log(events=[MODEL, MODEL_2 | {"input": [told]}]))
    assert (first.output, second.output) == ("FAILED test_café", None)


@pytest.mark.parametrize("with_events", [True, False])
@pytest.mark.parametrize(("source", "expected"), [("operator", "UtcUtc."), (None, "Utctc.")])
def test_an_operator_is_a_person_and_a_solver_is_not(log, with_events, source, expected):
    first, second = (event["output"]["choices"][0]["message"] for event in (MODEL, MODEL_2))
    result = {"role": "tool", "tool_call_id": "c0", "content": "a.py"}
    messages = [first, result, {"role": "user", "content": "Go on", "source": source}, second]
    path = log(messages=messages, events=SAMPLE["events"] * with_events)
    assert outline(events_with_turns(path)) == expected


def test_a_solver_that_makes_the_calls_itself_has_calls(tmp_path):
    said = {"event": "model", "output": {"choices": [{"message": {"content": "RUN ls"}}]}}
    ran = {"event": "tool", "id": "c", "function": "ls", "arguments": {}, "result": "a.py"}
    one = {"id": 1, "epoch": 1, "target": "", "messages": [], "events": [said, ran] * 2}
    path = write_document(tmp_path / "sample.json", one)
    assert outline(events_with_turns(path)) == "UTcTc."
    assert [(call.tool, call.output) for call in calls(path)] == [("ls", "a.py")] * 2

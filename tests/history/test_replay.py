import sys
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from loopwarden.detectors import Warden
from loopwarden.history.disk_dict import DiskBackedDict
from loopwarden.history.outcomes import Label, read_labels
from loopwarden.history.replay import Replay
from loopwarden.history.runs import RunFinder
from loopwarden.history.scoring import Spend, score
from loopwarden.history.timeline import Timeline
from loopwarden.schemas import Checkpoint, LoopwardenError, Policy, SessionEnd
from tests.support.kafka import looping


def replayed(events):
    replay = Replay()
    return replay, [decision for event in events for decision in replay.judge(event)]


def test_sessions_that_wait_on_disk_are_judged_as_if_in_memory():
    sessions = [looping(f"s{number}", 5) for number in range(2600)]
    events = [event for step in zip(*sessions, strict=True) for event in step]
    replay, decisions = replayed(events)
    warden = Warden()
    assert decisions == [decision for event in events for decision in warden.judge(event)]
    assert [run.spent.calls for run in replay.runs()] == [5] * 2600


def test_a_disk_backed_dict_gives_back_the_latest_of_each_value():
    spends = DiskBackedDict(Spend, in_memory=4)
    for key in "abcdefghij":
        spends[key] = Spend()
    for key in [*"abcdefghij"] * 3:
        spends.get(key).calls += 1
    assert ([spend.calls for spend in spends.values()], spends.get("z")) == ([3] * 10, None)


def test_a_disk_backed_dict_may_be_dropped_by_another_thread(monkeypatch):
    errors = []
    monkeypatch.setattr(sys, "unraisablehook", errors.append)
    held = [DiskBackedDict(Spend, in_memory=1)]
    held[0]["a"] = held[0]["b"] = Spend()
    with ThreadPoolExecutor() as pool:
        pool.submit(held.clear).result()
    assert errors == []


def test_what_came_after_the_stop_is_counted_without_duplicates():
    events = looping("s", 8, tokens=100, cost_usd=0.25)
    replay, _ = replayed([*events, events[-1]])
    assert replay.run("s").after_stop == Spend(3, 300, 0.75)


def test_a_checkpoint_includes_the_cost_of_its_calls():
    replay, _ = replayed([*looping("s", 2, cost_usd=1.0), Checkpoint(session_id="s", cost_usd=3.0)])
    assert replay.run("s").spent.cost_usd == 3.0


def test_scores_by_source_with_labels_over_session_ends():
    lengths = {"cut short": 6, "stopped on its last call": 5, "failed": 20, "unknown": 9}
    events = [event for name, calls in lengths.items() for event in looping(name, calls, agent="a")]
    events += [SessionEnd(session_id=name, outcome="success") for name in [*lengths][:3]]
    finder = RunFinder({"failed": Label("failed", "failure", "bench")})
    replay = Replay(key_of=finder.latest_key)
    for event in events:
        finder.place(event)
        replay.judge(event)
    found = score(finder.runs(), replay.run)
    assert (found.total.false_stops, found.total.saved, found.total.successes) == (0.5, 0.75, 2)
    assert (found.sources["a"].saved, found.sources["bench"].false_stops) == (None, None)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"session_id": "b", "outcome": "won"}', "labels.jsonl:2: Invalid enum value 'won'"),
        ('{"session_id": "b"}', "labels.jsonl:2: Object missing required field `outcome`"),
        ('{"session_id": "a", "outcome": "failure"}', "a is labelled failure here and success"),
        ("b,failure", "labels.jsonl:2: not valid JSON"),
    ],
)
def test_a_bad_label_is_an_error_with_its_place(tmp_path, line, cause):
    (tmp_path / "labels.jsonl").write_text(f'{{"session_id": "a", "outcome": "success"}}\n{line}\n')
    with pytest.raises(LoopwardenError, match=cause):
        read_labels(tmp_path / "labels.jsonl")


def test_a_timeline_marks_only_the_calls_behind_a_decision():
    unnumbered = [msgspec.structs.replace(call, seq=None) for call in looping("s", 3)]
    timeline = Timeline(Policy(), "s")
    for event in [*looping("s", 1, tool="read", output="text") * 2, *looping("t", 5), *unnumbered]:
        timeline.judge(event)
    entries = [(m.seq, m.offending, [d.action for d in m.decisions]) for m in timeline.entries()]
    assert entries == [(0, False, []), (1, True, []), (2, True, []), (3, True, ["warn"])]

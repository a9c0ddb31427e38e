import random
from pathlib import Path

import pytest

from loopwarden.detectors.patterns import PATTERNS, PatternTracker
from loopwarden.schemas import LoopwardenError
from tests.support.patterns import call, edit, events, instances, sh

STORED = Path(__file__).with_name("tracker-v1.msgpack")


def busy_session(length, seed=0):
    rng = random.Random(seed)

    def name():
        return f"módulo_{rng.randrange(3)}.py"

    makers = (
        *[lambda: edit(name(), rng.randrange(2000))] * 4,
        lambda: edit(f"{rng.random()}.py"),
        lambda: sh(f"cat {name()}", "ñ" * rng.randrange(5000), rng.choice(["ok", "error"])),
        lambda: sh(f"find {'é' * 300}", name()),
        lambda: sh("pytest", rng.choice(["1 failed", "2 passed"])),
        lambda: sh("git stash"),
        lambda: call("todo", f"add task {rng.random()}"),
        lambda: call("vent", "stuck"),
    )
    return [rng.choice(makers)() for _ in range(length)]


def test_the_state_stays_small_and_survives_a_save_after_every_call():
    calls, saved, found = busy_session(3000), PatternTracker().dump(), []
    for event in events(calls):
        tracker = PatternTracker.load(saved)
        found += tracker.observe(event, event.seq)
        saved = tracker.dump()
        assert len(saved) < 1100
    assert found == instances(calls)
    assert {each.pattern for each in found} == set(PATTERNS)


def test_a_stored_tracker_carries_on():
    """It was saved after an edit and a failed `cat config.yml`."""
    tracker = PatternTracker.load(STORED.read_bytes())
    later = instances([sh("cat config.yaml"), sh("pytest")], tracker)
    assert [each.pattern for each in later] == ["retry", "verify"]


def test_a_later_format_is_refused():
    with pytest.raises(LoopwardenError, match="later release"):
        PatternTracker.load(PatternTracker(version=2).dump())


def test_calls_with_unknown_arguments_and_outputs_show_nothing():
    tools = ["bash", "search", "str_replace_editor", "git", "python"] * 4
    for unknown in (None, "__REDACTED__", {"command": "[REDACTED]"}):
        assert instances([call(tool, unknown, unknown, "error") for tool in tools]) == []


def any_json(rng, depth=0):
    words = "git gh sed -i python -m -C checkout cp tee cat > << EOF && ; | ' \" \\ \n é.py ( env"
    text = " ".join(rng.choices(words.split(" "), k=rng.randrange(8)))
    if depth > 2 or rng.random() < 0.5:
        return rng.choice([text, text, text, None, True, 7])
    items = [any_json(rng, depth + 1) for _ in range(rng.randrange(4))]
    return rng.choice([items, dict(zip(("command", "path", "x"), items, strict=False))])


def test_any_json_is_accepted():
    rng, tools = random.Random(0), ["bash", "bash", "edit", "file_editor", "git", "todo", " ", "é"]
    calls = [call(rng.choice(tools), any_json(rng), any_json(rng)) for _ in range(3000)]
    found = instances(calls)
    assert found and all(each.seqs == tuple(sorted(set(each.seqs))) for each in found)

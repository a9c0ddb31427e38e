"""Small transcripts of one run in every format, and ways to write and read more."""

import json
from pathlib import Path

from loopwarden.detectors import Warden
from loopwarden.history.readers import Reading
from loopwarden.schemas import ModelTurn, ToolCall, UserTurn

FIXTURES = Path(__file__).parents[1] / "history" / "readers" / "fixtures"
SAMPLES = sorted(path.name for path in FIXTURES.iterdir())


def sample(name):
    """A fixture's JSON: its document, or a list of its lines."""
    text = (FIXTURES / name).read_text(encoding="utf-8")
    return [*map(json.loads, text.splitlines())] if name.endswith("l") else json.loads(text)


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def write_document(path, value, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=1, **options))
    return path


def read(*paths):
    """The events, and the report."""
    reading = Reading(paths)
    return list(reading), reading.report


def calls(*paths):
    """The calls of files that must read without a complaint."""
    events, report = read(*paths)
    assert report.errors + report.warnings == []
    return [event for event in events if isinstance(event, ToolCall)]


def events_with_turns(*paths):
    return list(Reading(paths, model_turns=True))


def turns(*paths):
    return [event for event in events_with_turns(*paths) if isinstance(event, ModelTurn)]


def stops(*paths):
    """The stops that the default policy makes."""
    warden = Warden()
    decisions = (each for event in events_with_turns(*paths) for each in warden.judge(event))
    return [decision for decision in decisions if decision.action == "stop"]


def outline(events):
    """A letter each: `U`ser, `c`all, and a turn with `T`ext, emp`t`y, unknown `?` or failed `!`."""

    def letter(event):
        if not isinstance(event, ModelTurn):
            return {ToolCall: "c", UserTurn: "U"}.get(type(event), ".")
        return "!" if event.status == "error" else {None: "?", "": "t"}.get(event.text, "T")

    return "".join(map(letter, events))

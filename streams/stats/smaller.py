"""What is sent in place of a report or a dead letter that is too large for its topic."""

from base64 import b64decode, b64encode

import msgspec
from msgspec.structs import replace

from ...detectors.state.stored import unpack
from .dead_letters import DeadLetter
from .figures import OTHER, largest
from .reports import NO_TOOL, Cell, Minute, ReadPosition, StatsReport


def smaller_letter(value: bytes) -> list[bytes]:
    """The letter with half as much of the record."""
    letter = msgspec.json.decode(value, type=DeadLetter)
    if text := letter.value:
        letter = replace(letter, value=text[: len(text) // 2])
    elif kept := b64decode(letter.value_base64 or ""):
        letter = replace(letter, value_base64=b64encode(kept[: len(kept) // 2]).decode())
    else:
        return []
    return [msgspec.json.encode(replace(letter, truncated=True))]


def smaller_reports(value: bytes) -> list[bytes]:
    """Two reports that say the same between them; or one whose minute names fewer tools."""
    report = unpack(value, StatsReport)
    parts = _halves(report) or [
        replace(report, minutes=[_with_fewer_cells(minute)]) for minute in report.minutes
    ]
    encoded = [msgspec.msgpack.encode(part) for part in parts]
    return encoded if all(len(each) < len(value) for each in encoded) else []


def _halves(report: StatsReport) -> list[StatsReport]:
    """The read position goes last, since it says that all before it has been reported."""
    names = "minutes", "sessions", "outcomes", "spends", "reviews"
    lists = {name: getattr(report, name) for name in names}
    lists["successes"] = [*report.successes.items()]
    if (room := sum(map(len, lists.values())) // 2) == 0:
        return []
    first, second = StatsReport(1, ReadPosition(report.progress.partition)), replace(report)
    for name, items in lists.items():
        kind = dict if name == "successes" else list
        setattr(first, name, kind(items[:room]))
        setattr(second, name, kind(items[room:]))
        room = max(room - len(items), 0)
    return [first, second]


def _with_fewer_cells(minute: Minute) -> Minute:
    """The lesser half of its names count as `(other)`. The sums stay the same."""
    ranked = sorted(minute.cells.items(), key=lambda item: -item[1].calls - item[1].turns)
    cells = dict(ranked[: len(ranked) // 2])
    for (_, tool), cell in ranked[len(ranked) // 2 :]:
        cells.setdefault((OTHER, NO_TOOL if tool == NO_TOOL else OTHER), Cell()).add(cell)
    labels = {name: largest(values, len(values) // 2) for name, values in minute.labels.items()}
    models = largest(minute.models, len(minute.models) // 2)
    return replace(minute, cells=cells, models=models, labels=labels)

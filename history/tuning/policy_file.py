"""Writes a tuned policy as TOML, with the evidence for each setting beside it."""

import textwrap
from collections.abc import Iterator
from typing import cast

import tomli_w

from ...schemas.policy import Table
from ...schemas.text import printable
from . import summary_text
from .calibration import OWN_SETTING
from .settings import NO_BOUND, key_of
from .tuning import Group, Tuning

_MEANINGS: dict[tuple[str, ...], str] = {
    ("ladder", "warn"): "hits that bring a warning",
    ("ladder", "stop"): "hits that bring a stop",
    ("ladder", "escalate"): "hits that bring an escalation",
    ("ladder", "forgive"): "hits that one call of progress takes back",
    ("bounds", "max_iterations"): "the step bound: calls, or checkpoints where a run sends them",
}


def policy_text(tuning: Tuning) -> str:
    document = dict(tuning.policy.document)
    sections = {("defaults",): document.pop("defaults", {})}
    for kind in ("agents", "tools"):
        sections |= {(kind, name): table for name, table in document.pop(kind, {}).items()}
    groups = {_path_of(group): group for group in tuning.groups}
    lines = [*_comment("Written by `loopwarden tune`.", *summary_text.summary(tuning)), ""]
    lines += _settings(document, ())
    for path, table in sections.items():
        if table:
            about = _comment(*_evidence(groups[path])) if path in groups else ()
            lines += ["", *about, f"[{_dotted(path)}]", *_settings(table, ())]
    return "\n".join(lines) + "\n"


def _path_of(group: Group) -> tuple[str, ...]:
    return ("agents", key_of(group.name)) if group.name else ("defaults",)


def _evidence(group: Group) -> Iterator[str]:
    if group.name is None:
        yield (
            f"Shared by the agents with fewer than {OWN_SETTING} successful runs. It also applies "
            "to any new agent: give one whose runs are longer a section of its own."
        )
    yield f"Chosen on: {summary_text.outcome(group.chosen_on)}."
    yield f"Held out: {summary_text.outcome(group.held_out)}."


def _settings(table: Table, path: tuple[str, ...]) -> Iterator[str]:
    for key, value in table.items():
        place = (*path, key)
        if isinstance(value, dict):
            yield from _settings(cast(Table, value), place)
            continue
        line = _dotted(place) + tomli_w.dumps({"x": value}).rstrip().removeprefix("x")
        meaning = "in effect, none" if value == NO_BOUND else _MEANINGS.get(place[-2:])
        yield f"{line:<28}  # {meaning}" if meaning else line


def _dotted(path: tuple[str, ...]) -> str:
    """Each key as TOML wants it quoted."""
    return ".".join(tomli_w.dumps({key: 0}).removesuffix(" = 0\n") for key in path)


def _comment(*paragraphs: str) -> Iterator[str]:
    for paragraph in paragraphs:
        yield from (f"# {line}" for line in textwrap.wrap(printable(paragraph), 98))

"""How past runs ended: from a labels file, or from their own `session_end` events."""

import os
from typing import Literal

import msgspec

from ..schemas.errors import LoopwardenError
from ..schemas.text import printable
from .readers.files import DAMAGE, opened
from .readers.values import Damaged, parse


class Label(msgspec.Struct, frozen=True, gc=False):
    """A line of a labels file. Other fields are ignored."""

    session_id: str
    outcome: Literal["success", "failure", "stopped"] | None
    source: str | None = None  # scores are reported for each source
    task: str | int | None = None  # runs of one task are not independent


def succeeded(outcome: str | None) -> bool | None:
    """None if the outcome is unknown or `stopped`: a stopped run might still have succeeded."""
    return {"success": True, "failure": False}.get(outcome or "")


def read_labels(path: str | os.PathLike[str]) -> dict[str, Label]:
    """Labels by session id. A bad line is an error, since it would skew every score."""
    labels: dict[str, Label] = {}
    try:
        with opened(os.fspath(path)) as (content, _):
            unit, values = parse(content)
            for number, value, _ in values:
                _add(labels, value, f"{path}:{number}" if unit == "line" else str(path))
    except DAMAGE as error:
        raise LoopwardenError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    if not labels:
        raise LoopwardenError(f"{path}: the file holds no labels")
    return labels


def _add(labels: dict[str, Label], value: object, place: str) -> None:
    expected = 'expected {"session_id": "…", "outcome": "success" or "failure"} on each line'
    if isinstance(value, Damaged):
        if value.cut_short and value.text and labels:
            return
        raise LoopwardenError(f"{place}: {printable(value.reason)}; {expected}")
    try:
        label = msgspec.convert(value, Label)
    except msgspec.ValidationError as error:
        raise LoopwardenError(f"{place}: {printable(str(error), 200)}; {expected}") from None
    earlier = labels.setdefault(label.session_id, label)
    if earlier.outcome != label.outcome:
        raise LoopwardenError(
            f"{place}: {printable(label.session_id)} is labelled {label.outcome} here "
            f"and {earlier.outcome} further up"
        )

"""Handoffs that stagnate or go round in a cycle.

Only exact repeats count: a changed digit or commit id may be all that shows an iteration's work.
An empty handoff is ignored, since the work may be in files.
"""

from collections import deque
from typing import cast

import orjson
from xxhash import xxh3_128_digest

from ...detectors.contracts import parsed
from ...detectors.rules.findings import Finding
from .steps import COST_FIELDS, as_stdin

SAME_HANDOFFS = 5
ROUNDS = 3
LONGEST_CYCLE = 10

_ACCOUNTING = (*COST_FIELDS, "tokens")


class Repeats:
    """
    >>> repeats = Repeats()
    >>> [repeats.add(handoff) for handoff in "ababab"][-1].reason
    'The handoffs cycle: the same 2 came round 3 times'
    """

    def __init__(self) -> None:
        self._recent = deque[bytes](maxlen=ROUNDS * LONGEST_CYCLE)

    def add(self, handoff: object) -> Finding | None:
        if not (content := _content(handoff)):
            return None
        self._recent.append(xxh3_128_digest(content))
        if self._ends_with(1, SAME_HANDOFFS):
            reason = f"The handoffs stagnate: the last {SAME_HANDOFFS} were the same"
            return Finding("output_stagnation", 1.0, reason, "")
        for length in range(2, LONGEST_CYCLE + 1):
            if self._ends_with(length, ROUNDS):
                reason = f"The handoffs cycle: the same {length} came round {ROUNDS} times"
                return Finding("cycle_detection", 1.0, reason, "", cycle_length=length)
        return None

    def _ends_with(self, length: int, rounds: int) -> bool:
        tail = list(self._recent)[-length * rounds :]
        return len(tail) == length * rounds and tail == tail[:length] * rounds


def _content(handoff: object) -> bytes:
    """The handoff without what it says about its own cost."""
    if not isinstance(value := parsed(handoff), dict):
        return as_stdin(handoff).strip()
    fields = cast("dict[str, object]", value)
    said = {name: item for name, item in fields.items() if name not in _ACCOUNTING}
    try:
        return orjson.dumps(said, option=orjson.OPT_SORT_KEYS) if said else b""
    except orjson.JSONEncodeError:  # orjson reads deeper than it writes
        return as_stdin(handoff)

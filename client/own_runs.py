"""The runs that this process has named, and when each began and ended by its own clock.

The TypeScript client has the same in `js/src/own-runs.ts`.
"""

import time
import uuid
from collections import OrderedDict
from contextlib import suppress

from ..schemas.decisions import Decision

_REMEMBERED = 20_000

_spans = OrderedDict[str, tuple[float, float | None]]()  # each use is one step, so needs no lock


def begin(at: float) -> str:
    """The id of a new run."""
    run_id = uuid.uuid4().hex[:16]
    _spans[run_id] = at, None
    if len(_spans) > _REMEMBERED:
        with suppress(KeyError):
            _spans.popitem(last=False)
    return run_id


def end(run_id: str) -> None:
    if span := _spans.get(run_id):
        _spans[run_id] = span[0], time.time()


def within_its_run(decision: Decision, estimate: float) -> float:
    """Correct the estimated time of a decision's cause, if it is about one of these runs.

    The log's time for an event is too late by as long as the event waited in a buffer.
    """
    if (span := _spans.get(decision.run_id or "")) is None:
        return estimate
    began, ended = span
    # If the `session_end` was lost, the workers know the next run by this id too.
    if ended is None or (decision.ts or 0.0) > ended:
        return max(estimate, began)
    return min(max(estimate, began), ended)

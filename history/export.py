"""Runs from the events topic, as events that mean the same in a file."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ..schemas.events import Event, Resume, SessionEnd
from .labelling import is_counted
from .tuning.archive import PastRun


def as_file(runs: Iterable[PastRun]) -> Iterator[Event]:
    """Run after run, each with its reviews.

    A file has no log time and counts runs afresh. So a run that only went idle gets a
    `session_end`, counted ids are dropped, and a review names no run or time: it is then about
    the run that it follows.
    """
    for run in runs:
        events = list(run.events())
        while type(events[-1]) is Resume:  # it would join the next run to this one
            events.pop()
        for event in events:
            yield replace(event, run_id=None) if is_counted(event.run_id) else event
        if type(events[-1]) is not SessionEnd:
            yield SessionEnd(session_id=run.session_id)
        yield from (replace(review, run_id=None, stopped_at=None) for review in run.reviews)

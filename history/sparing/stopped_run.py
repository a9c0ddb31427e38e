"""A stop, and where the events of its run are."""

from msgspec import Struct


class StoppedRun(Struct, frozen=True):
    """All times are the log's."""

    decision_id: str
    session_id: str
    strategy: str
    shadow: bool
    partition: int
    began_at: float  # of the run's first event
    stopped_at: float  # of the event that caused the stop
    last_at: float  # of the run's last event so far
    # Times alone cannot tell it from the session's other runs, since a batch of events has one.
    first_offset: int = 0
    end_offset: int | None = None  # the first of the next run

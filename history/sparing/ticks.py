"""Replay with the ticks that a worker would have sent under the policy being tried.

The log has a tick only where the policy of the day had a deadline. Without ticks of its own, any
longer limit on silence or time would seem to spare every run.
"""

import math
from collections.abc import Iterator

from ...detectors.processor import SessionProcessor
from ...detectors.timers import next_deadline
from ...schemas.events import Tick

_DELAY_SECONDS = 0.001  # so that rounding cannot put a tick before its deadline


def due_ticks(
    processor: SessionProcessor, session_id: str, until: float
) -> Iterator[tuple[Tick, float]]:
    """The session's ticks before `until`, with their times. Process each before taking the next."""
    last = -math.inf
    while session := processor.sessions.get(session_id):
        deadline = next_deadline(processor.policy, session)
        if deadline is None or not last < deadline + _DELAY_SECONDS < until:
            return
        last = deadline + _DELAY_SECONDS
        yield Tick(session_id=session_id, ts=last), last

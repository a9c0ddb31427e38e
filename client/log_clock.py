"""Puts the times of the control topic on this machine's clock, which may differ from Kafka's."""

import math

from ..schemas.decisions import Decision
from . import own_runs
from .active import Received

_DELIVERY_SECONDS = 0.25  # a record that seems to take no longer shows that the clocks agree
_DRIFT = 0.01  # seconds for each second, by which an earlier measurement may have become wrong
_MILLISECOND = 0.001  # Kafka's times are cut to this
_BACKLOG_SECONDS = 30.0


class LogClock:
    """A new record arrives just after Kafka stamps it, so the fastest shows how the clocks differ.

    >>> clock = LogClock()
    >>> clock.measure(published=100.0, now=120.0)
    >>> clock.local(95.0)
    115.0
    """

    def __init__(self) -> None:
        self._offset, self._measured_at = math.inf, 0.0

    def measure(self, published: float, now: float, unread: float = 0.0) -> None:
        """Take in the time of a record that was published while we were listening.

        `unread` is how long it may have waited for us, as it does behind a slow callback.
        """
        if unread > _DELIVERY_SECONDS and published < now:
            return
        earlier = self._offset + _DRIFT * abs(now - self._measured_at)
        self._offset, self._measured_at = min(earlier, now - published), now

    def local(self, logged: float) -> float:
        agree = self._offset == math.inf or 0 <= self._offset < _DELIVERY_SECONDS
        return logged if agree else logged + self._offset

    def received(
        self, decision: Decision, published: float, caused: float | None, now: float
    ) -> Received:
        """`caused` is the log's time for the event behind the decision, if the worker gave it."""
        at = self.local(published)
        if at > now + _DELIVERY_SECONDS:
            caused_at = 0.0  # an old record, and Kafka's clock is ahead by we know not how much
        elif caused is not None:
            caused_at = self.local(caused) + _MILLISECOND
        elif decision.ts is not None and decision.ts < published - _BACKLOG_SECONDS:
            caused_at = decision.ts  # from a worker of release 0.1.0 that was far behind
        else:
            caused_at = at + _MILLISECOND
        caused_at = own_runs.within_its_run(decision, min(caused_at, now))
        return Received(decision, min(at, now), caused_at)

"""Which sessions of a partition are due a tick."""

import heapq
from collections.abc import Iterator


class Deadlines:
    """At most one tick is on its way to a session, however far behind the worker is.

    >>> deadlines = Deadlines()
    >>> deadlines.set("run-7", 60.0)
    >>> [*deadlines.due(59.0)], [*deadlines.due(61.0)], [*deadlines.due(62.0)]
    ([], ['run-7'], [])
    """

    def __init__(self) -> None:
        self._times: dict[str, float] = {}
        self._heap: list[tuple[float, str]] = []  # each session, at or before its deadline
        self._ticking: set[str] = set()

    def set(self, session_id: str, time: float | None) -> None:
        if time is None:
            self._times.pop(session_id, None)
        elif session_id not in self._ticking:
            if time < self._times.get(session_id, float("inf")):
                heapq.heappush(self._heap, (time, session_id))
            self._times[session_id] = time
            if len(self._heap) > 2 * len(self._times) + 1000:  # mostly sessions that have ended
                self._heap = sorted((time, name) for name, time in self._times.items())

    def tick_arrived(self, session_id: str) -> None:
        self._ticking.discard(session_id)

    def due(self, clock: float) -> Iterator[str]:
        while self._heap and self._heap[0][0] <= clock:
            _, session_id = heapq.heappop(self._heap)
            time = self._times.get(session_id)
            if time is not None and time > clock:
                heapq.heappush(self._heap, (time, session_id))
            elif time is not None:
                del self._times[session_id]
                self._ticking.add(session_id)
                yield session_id

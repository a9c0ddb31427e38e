"""How the recent callers of one tool have fared.

A session is failing while its latest call to the tool is a failure, and a recent one. Sessions that
fail once and then succeed, as at any busy hour, therefore never add up. One that fails and then
ends still counts here: it is evidence about the tool.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from math import inf
from statistics import median
from typing import NamedTuple

from ...detectors.classify.failures import service_failure
from ...schemas.text import printable
from ..stats.reports import ToolOutcome, caller_key
from .errors import signature

_MAX_SUCCESSES = 1000
# Without a success. In less time, a tool that works may just not have been called.
_SILENCE_SECONDS = 5.0


class Failure(NamedTuple):
    session_id: str
    error: bytes
    at: float
    since: float  # when the session began to fail


class _Span(NamedTuple):
    start: float
    end: float


class Alike(NamedTuple):
    """The sessions that are failing in one way."""

    signature: str
    failures: list[Failure]

    @property
    def size(self) -> int:
        return len(self.failures)

    @property
    def example(self) -> str:
        return printable(self.failures[0].error.decode(errors="ignore"), 160)

    @property
    def blames_a_service(self) -> bool:
        return bool(self.failures) and service_failure(self.failures[0].error) is not None


class Callers:
    def __init__(self, window: float) -> None:
        self._window = window
        self.failing: dict[str, Failure] = {}
        self._succeeded: dict[int, float] = {}  # when, by `caller_key`; the latest last
        self._succeeded_at = 0.0
        self._silences: list[_Span] = []  # each from one success to the next
        self._streaks: dict[str, _Span] = {}  # by signature: failures with no success among them

    def __bool__(self) -> bool:
        return bool(self.failing or self._succeeded)

    def add_outcome(self, outcome: ToolOutcome, recovered_at: float) -> None:
        """Nothing is dated from before `recovered_at`, when the tool's last outage ended."""
        name, at = outcome.session_id, outcome.at
        before = self.failing.pop(name, None)
        if outcome.error is None:
            return
        since = outcome.since or at
        if before and since - before.at <= self._window:  # its worker may have restarted
            since = min(since, before.since)
        failure = self.failing[name] = Failure(name, outcome.error, at, max(since, recovered_at))
        self._succeeded.pop(caller_key(name), None)
        self._extend_streak(failure)

    def _extend_streak(self, failure: Failure) -> None:
        if failure.at < self._succeeded_at:
            return
        way, end = signature(failure.error), failure.at
        start = failure.since if failure.since >= self._succeeded_at else end
        if (streak := self._streak(way)) and start - streak.end <= self._window:
            start, end = min(start, streak.start), max(end, streak.end)
        self._streaks[way] = _Span(start, end)

    def _streak(self, way: str) -> _Span | None:
        streak = self._streaks.get(way)
        return streak if streak and streak.start >= self._succeeded_at else None

    def add_successes(self, times: Mapping[int, float]) -> None:
        succeeded = self._succeeded
        for key, at in times.items():
            succeeded.pop(key, None)
            succeeded[key] = at
        while len(succeeded) > _MAX_SUCCESSES:
            del succeeded[next(iter(succeeded))]
        for at in sorted(times.values()):
            if at - self._succeeded_at >= _SILENCE_SECONDS:
                self._silences.append(_Span(self._succeeded_at, at))
            self._succeeded_at = max(self._succeeded_at, at)

    def forget_failures(self) -> None:
        self.failing, self._streaks = {}, {}

    def forget_before(self, time: float) -> None:
        self.failing = {name: each for name, each in self.failing.items() if each.at >= time}
        self._streaks = {way: each for way, each in self._streaks.items() if each.end >= time}
        self._silences = [each for each in self._silences if each.end >= time]
        succeeded = self._succeeded
        while succeeded and succeeded[oldest := next(iter(succeeded))] < time:
            del succeeded[oldest]

    def commonest(self, callers: Callable[[], int]) -> Alike:
        """Failures with no message are alike only if half of the tool's `callers` have them."""
        ways: defaultdict[str, list[Failure]] = defaultdict(list)
        for failure in self.failing.values():
            ways[signature(failure.error)].append(failure)
        if "" in ways and 2 * len(ways[""]) < callers():
            del ways[""]
        return max(map(Alike._make, ways.items()), key=lambda way: way.size, default=Alike("", []))

    def failing_since(self, way: str) -> float:
        """Since when calls have failed in that way and none has succeeded; infinity if not so."""
        return streak.start if (streak := self._streak(way)) else inf

    def began(self, alike: Alike) -> float:
        """When these failures began, though the first sessions to fail may be forgotten by now."""
        return min(self.failing_since(alike.signature), *(each.since for each in alike.failures))

    def is_back(self, alike: Alike) -> bool:
        """Whether most of these last failed while no call succeeded, and one has since."""
        return any(
            2 * sum(start <= failure.at <= end for failure in alike.failures) > alike.size
            for start, end in self._silences
        )

    def succeeded_after(self, time: float) -> int:
        return sum(at > time for at in self._succeeded.values())

    def others(self, alike: Alike) -> int:
        """How many sessions have had another answer since half of these began to fail."""
        since = median(failure.since for failure in alike.failures) if alike.failures else 0.0
        names = {failure.session_id for failure in alike.failures}
        otherwise = (each.at for name, each in self.failing.items() if name not in names)
        return sum(at >= since for at in (*self._succeeded.values(), *otherwise))

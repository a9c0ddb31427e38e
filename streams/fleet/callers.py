"""How the recent callers of one tool have fared.

A session is failing while its latest call to the tool is a failure, and a recent one. Sessions that
fail once and then succeed, as at any busy hour, therefore never add up.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from statistics import median
from typing import NamedTuple

from ...detectors.classify.failures import service_failure
from ...schemas.text import printable
from ..stats.reports import ToolOutcome, caller_key
from .errors import signature

_MAX_SUCCESSES = 1000


class Failure(NamedTuple):
    session_id: str
    error: bytes
    at: float
    since: float  # when the session began to fail


class Alike(NamedTuple):
    """The sessions that are failing in one way."""

    signature: str
    failures: list[Failure]

    @property
    def size(self) -> int:
        return len(self.failures)

    @property
    def since(self) -> float:
        return min(failure.since for failure in self.failures)

    @property
    def example(self) -> str:
        return printable(self.failures[0].error.decode(errors="ignore"), 160)

    @property
    def blames_a_service(self) -> bool:
        return bool(self.failures) and service_failure(self.failures[0].error) is not None


class Callers:
    def __init__(self) -> None:
        self.failing: dict[str, Failure] = {}
        self._succeeded: dict[int, float] = {}  # when, by `caller_key`; the latest last

    def __bool__(self) -> bool:
        return bool(self.failing or self._succeeded)

    def add_outcome(self, outcome: ToolOutcome) -> None:
        name, at = outcome.session_id, outcome.at
        before = self.failing.pop(name, None)
        if outcome.error is not None:
            self.failing[name] = Failure(name, outcome.error, at, before.since if before else at)
            self._succeeded.pop(caller_key(name), None)

    def add_successes(self, times: Mapping[int, float]) -> None:
        succeeded = self._succeeded
        for key, at in times.items():
            succeeded.pop(key, None)
            succeeded[key] = at
        while len(succeeded) > _MAX_SUCCESSES:
            del succeeded[next(iter(succeeded))]

    def forget_before(self, time: float) -> None:
        self.failing = {name: each for name, each in self.failing.items() if each.at >= time}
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

    def others(self, alike: Alike) -> int:
        """How many sessions have had another answer since half of these began to fail."""
        since = median(failure.since for failure in alike.failures) if alike.failures else 0.0
        names = {failure.session_id for failure in alike.failures}
        otherwise = (each.at for name, each in self.failing.items() if name not in names)
        return sum(at >= since for at in (*self._succeeded.values(), *otherwise))

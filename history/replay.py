"""Judges past events as a worker would, and records what each run spent and what was decided."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import repeat
from typing import Protocol

from ..detectors import Session
from ..detectors.processor import SessionProcessor
from ..detectors.result import EventResult
from ..schemas.decisions import Decision
from ..schemas.errors import InvalidEvent
from ..schemas.events import Event, ModelTurn, SessionEnd
from ..schemas.policy import Policy
from .disk_dict import DiskBackedDict, NoTemporaryFile
from .readers import Reading, Report
from .scoring import ReplayedRun, Spend

LogEntry = tuple[Event, float | None, int]
"""An event, the log's time for it, and its partition."""

Judge = Callable[[Event, float | None, int], Sequence[Decision]]


class Log(Protocol):
    report: Report

    def __iter__(self) -> Iterator[LogEntry]: ...

    def refuse(self, reason: str) -> None:
        """Report that the latest entry could not be judged."""


def untimed(events: Iterable[Event]) -> Iterator[LogEntry]:
    return zip(events, repeat(None), repeat(0))


class FileLog:
    """Files as a log with one partition and no times of its own, so that no session expires."""

    def __init__(self, reading: Reading) -> None:
        self._reading, self.report = reading, reading.report

    def __iter__(self) -> Iterator[LogEntry]:
        return untimed(self._reading)

    def refuse(self, reason: str) -> None:
        if self._reading.source:
            self._reading.source.skip(reason)


class Replay:
    """Keeps a record of each session, or of each run if `key_of` gives a session's latest.

    >>> from loopwarden.schemas import ToolCall
    >>> replay, call = Replay(), ToolCall(session_id="run-7", tool="ls", args="src", output="a.py")
    >>> [decision.action for _ in range(7) for decision in replay.judge(call)]
    ['warn', 'stop']
    >>> replay.run("run-7").after_stop.calls
    2
    """

    def __init__(self, policy: Policy | None = None, key_of: Callable[[str], str] = str) -> None:
        self.policy, self._key_of = policy or Policy(), key_of
        self.unfed = Counter[str]()  # by bound, the runs in which nothing fed it
        self._sessions = DiskBackedDict(Session)
        self._runs = DiskBackedDict(ReplayedRun)
        self._processors: dict[int, SessionProcessor] = defaultdict(
            lambda: SessionProcessor(self.policy, self._sessions)
        )

    def process(self, event: Event, at: float | None = None, partition: int = 0) -> EventResult:
        """`at` and `partition` say where a topic holds the event. In a file, nothing expires.

        Raises InvalidEvent for an event that a worker would send to the dead-letter topic.
        """
        result = self._processors[partition].process(event, at)
        if result.session is None:
            return result
        if (run := self._runs.get(key := self._key_of(event.session_id))) is None:
            run = self._runs[key] = ReplayedRun(event.session_id, Spend())
        if result.seq is not None and type(event) is not SessionEnd:
            run.agent, spent = result.session.agent, run.spent
            if result.call is not None:
                spent.calls += 1
            elif type(event) is ModelTurn:
                spent.turns += 1
            if result.unfed:
                self.unfed.update(result.unfed)
            if result.tokens or result.cost_usd:
                spent.tokens += result.tokens
                spent.cost_usd += result.cost_usd
        for decision in result.decisions:
            run.add(decision)
        return result

    def judge(
        self, event: Event, at: float | None = None, partition: int = 0
    ) -> Sequence[Decision]:
        return self.process(event, at, partition).decisions

    def runs(self) -> Iterator[ReplayedRun]:
        return self._runs.values()

    def run(self, key: str) -> ReplayedRun | None:
        return self._runs.get(key)


def judged(log: Log, judge: Judge) -> Iterator[Decision]:
    """The decisions on a log. An event that cannot be judged is reported and skipped."""
    for event, at, partition in log:
        try:
            decisions = judge(event, at, partition)
        except InvalidEvent as error:
            log.refuse(str(error))
        except NoTemporaryFile:
            raise
        except Exception as error:
            log.refuse(f"judging it raised {type(error).__name__}: {error}")
        else:
            if decisions:
                yield from decisions

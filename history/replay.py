"""Judges past events as a worker would, and keeps account of each run."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import Protocol

from msgspec import Struct

from ..detectors import Holds, Session, fresh_if_expired, judge
from ..schemas.decisions import Decision
from ..schemas.errors import InvalidEvent
from ..schemas.events import Checkpoint, Event, Hold, SessionEnd, ToolCall
from ..schemas.policy import Policy
from .readers import Reading
from .scoring import Run, Spend, Stopped, Verdict
from .shelf import Shelf

Entry = tuple[Event, float | None, int]
"""An event, the log's time for it, and its partition."""

Judge = Callable[[Event, float | None, int], Sequence[Decision]]


class Log(Protocol):
    def __iter__(self) -> Iterator[Entry]: ...

    def refuse(self, reason: str) -> None:
        """Report that the latest entry could not be judged."""


class FileLog:
    """Files as a log of one partition that keeps no time, so that nothing expires."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading

    def __iter__(self) -> Iterator[Entry]:
        return zip(self._reading, repeat(None), repeat(0))

    def refuse(self, reason: str) -> None:
        if self._reading.source:
            self._reading.source.skip(reason)


class _Followed(Struct, array_like=True):
    session: Session
    run: Run
    settled: Spend | None = None  # what the run had spent at its last checkpoint


class Replay:
    """
    >>> replay, call = Replay(), ToolCall(session_id="run-7", tool="ls", args="src", output="a.py")
    >>> [decision.action for _ in range(7) for decision in replay.judge(call)]
    ['warn', 'stop']
    >>> replay.run("run-7").after_stop.calls
    2
    """

    def __init__(self, policy: Policy | None = None) -> None:
        self.policy = policy or Policy()
        self._followed = Shelf(_Followed)
        self._holds: dict[int, Holds] = defaultdict(Holds)

    def judge(
        self, event: Event, at: float | None = None, partition: int = 0
    ) -> Sequence[Decision]:
        """`at` and `partition` say where a topic holds the event. In a file, nothing expires.

        Raises InvalidEvent for an event that a worker would send to the dead-letter topic.
        """
        if type(event) is Hold:
            self._holds[partition].apply(event, at)
            return ()
        name = event.session_id
        followed = self._followed.get(name)
        if followed is None:
            followed = self._followed.add(name, _Followed(Session(), Run(name, Spend())))
        if at is not None:
            followed.session = fresh_if_expired(self.policy, followed.session, at)
        session, run = followed.session, followed.run
        position = session.position
        decisions = judge(self.policy, session, event, at, self._holds[partition])
        if type(event) is SessionEnd:
            run.outcome = event.outcome or run.outcome
        elif session.position != position:  # else it is a duplicate
            run.agent = session.agent
            if type(event) is ToolCall:
                spent = run.spent
                spent.calls += 1
                spent.tokens += event.tokens or 0
                spent.cost_usd += event.cost_usd or 0.0
            elif type(event) is Checkpoint:
                _settle(followed, event)
        for decision in decisions:
            _note(run, decision)
        return decisions

    def runs(self) -> Iterator[Run]:
        return (followed.run for followed in self._followed)

    def run(self, session_id: str) -> Run | None:
        followed = self._followed.get(session_id)
        return followed.run if followed else None

    def session(self, session_id: str) -> Session | None:
        followed = self._followed.get(session_id)
        return followed.session if followed else None


def judged(log: Log, judge: Judge) -> Iterator[Decision]:
    """The decisions on a log. As in a worker, an event that cannot be judged stops nothing."""
    for event, at, partition in log:
        try:
            decisions = judge(event, at, partition)
        except InvalidEvent as error:
            log.refuse(str(error))
        except Exception as error:
            log.refuse(f"judging it raised {type(error).__name__}: {error}")
        else:
            if decisions:
                yield from decisions


def _settle(followed: _Followed, checkpoint: Checkpoint) -> None:
    """A checkpoint's cost and tokens include those of the calls since the last one."""
    spent, before = followed.run.spent, followed.settled or Spend()
    spent.tokens = max(spent.tokens, before.tokens + (checkpoint.tokens or 0))
    spent.cost_usd = max(spent.cost_usd, before.cost_usd + (checkpoint.cost_usd or 0.0))
    followed.settled = spent + Spend()


def _note(run: Run, decision: Decision) -> None:
    run.verdicts.append(Verdict(decision.seq, decision.action, decision.strategy, decision.shadow))
    if decision.is_kill and run.stopped is None:
        run.stopped = Stopped(decision.seq, decision.strategy, run.spent + Spend())

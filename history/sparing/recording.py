"""The events of a stopped run, to be judged by one policy after another."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ...detectors.processor import SessionProcessor
from ...detectors.result import EventResult
from ...schemas.errors import InvalidEvent
from ...schemas.events import Event, Hold, Pardon, Resume, SessionEnd, ToolCall
from ...schemas.policy import Policy
from .stopped_run import StoppedRun
from .ticks import due_ticks

TimedEvent = tuple[Event, float]
"""An event, and the log's time for it."""

_ROUNDING_SECONDS = 1.0


@dataclass(frozen=True)
class Kill:
    """A stop in a replay. Two are equal if the same rule makes them at the same point."""

    strategy: str
    at: float
    events: int  # that the run had sent by then
    session_agent: str | None = field(compare=False)  # whose limits apply
    agent: str | None = field(compare=False)  # of the event that caused it
    calls: tuple[tuple[str | None, str], ...] = field(compare=False)  # behind it: agent and tool


class Recording:
    """`log` is the run's partition, in order, from the run's first event to its last."""

    def __init__(self, stop: StoppedRun, log: Iterable[TimedEvent]) -> None:
        self.stop = stop
        # Had the run been spared, nobody would have lifted its stop.
        self._events = [
            (event, at)
            for event, at in log
            if type(event) is Hold or event.session_id == stop.session_id
            if not (isinstance(event, Pardon | Resume) and at > stop.stopped_at)
        ]

    @property
    def has_beginning(self) -> bool:
        times = (at for event, at in self._events if type(event) is not Hold)
        first = next(times, None)
        return first is not None and first < self.stop.began_at + _ROUNDING_SECONDS

    @property
    def finished(self) -> bool:
        """Whether the run went on to an end of its own, so that all it needed is known."""
        ends = [event.outcome for event, _ in self._events if isinstance(event, SessionEnd)]
        return "success" in ends or (self.stop.shadow and bool(ends) and "stopped" not in ends)

    def kill(self, policy: Policy, shadow: bool) -> Kill | None:
        """The first stop on one ladder, apart from any lifted before the stop in question."""
        calls: dict[int, tuple[str | None, str]] = {}
        found: Kill | None = None
        count = 0
        for event, at, result in self._judged(policy):
            if found and at > self.stop.stopped_at:
                break
            if result.session is None:
                continue
            count += result.accepted
            agent = event.agent or result.session.agent
            if isinstance(event, ToolCall) and result.seq is not None:
                calls[result.seq] = agent, event.tool
            for decision in (each for each in result.decisions if each.shadow == shadow):
                if decision.is_kill and found is None:
                    seqs = (*decision.evidence.seqs, decision.seq)
                    behind = tuple(dict.fromkeys(calls[seq] for seq in seqs if seq in calls))
                    found = Kill(decision.strategy, at, count, result.session.agent, agent, behind)
                elif decision.action == "continue" and at < self.stop.stopped_at:
                    found = None
        return found

    def _judged(self, policy: Policy) -> Iterator[tuple[Event, float, EventResult]]:
        processor = SessionProcessor(policy)
        for event, at in self._events:
            for tick, due in due_ticks(processor, self.stop.session_id, at):
                yield tick, due, processor.process(tick, due)
            try:
                yield event, at, processor.process(event, at)
            except InvalidEvent:
                continue  # the worker did not judge it either

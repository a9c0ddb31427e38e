"""What else a change would have altered: the other runs that it stops at another point, or not."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...detectors import Session
from ...detectors.processor import SessionProcessor
from ...detectors.result import EventResult
from ...schemas.errors import InvalidEvent
from ...schemas.events import Event, Hold, Review, SessionEnd, ToolCall
from ...schemas.policy import Policy
from ..disk_dict import DiskBackedDict
from ..scoring import Spend
from .settings import Change, Scope
from .stopped_run import StoppedRun
from .ticks import due_ticks

RUNS_LISTED = 20
_SESSIONS_IN_MEMORY = 1000  # for each policy


def sessions_reached(changes: Iterable[Change], events: Iterable[Event]) -> set[str]:
    """The sessions that name an agent of the changes or, if one has none, that call its tool."""
    scopes = {scope for change in changes for scope in change.reach}
    agents = {scope.agent for scope in scopes if scope.agent is not None}
    return {
        event.session_id
        for event in events
        if event.agent in agents
        or Scope(None) in scopes
        or (isinstance(event, ToolCall) and Scope(None, event.tool) in scopes)
    }


class _Stop(NamedTuple):
    decision_id: str
    at: float
    events: int  # that the run had sent by then
    spent: Spend


@dataclass(slots=True)
class _Run:
    session_id: str
    partition: int
    began_at: float
    last_at: float
    agent: str | None = None
    outcome: str | None = None
    events: int = 0
    spent: Spend = field(default_factory=Spend)
    # The first stop, by the number of the policy and by whether it is in shadow mode.
    stops: dict[tuple[int, bool], _Stop] = field(default_factory=dict[tuple[int, bool], _Stop])

    def add_stops(self, policy: int, result: EventResult, at: float) -> None:
        for decision in result.decisions:
            if decision.is_kill:
                stop = _Stop(decision.id, at, self.events, copy(self.spent))
                self.stops.setdefault((policy, decision.shadow), stop)
                self.last_at = max(self.last_at, at)

    def difference(self, policy: int) -> tuple[str, Spend] | None:
        """How its stop moves, and what that lets through. An enforced stop comes first."""
        for shadow in (False, True):
            old, new = self.stops.get((0, shadow)), self.stops.get((policy, shadow))
            if old and new:
                if moved := (new.events - old.events) or round(new.at - old.at):
                    return f"stopped {'later' if moved > 0 else 'earlier'}", new.spent - old.spent
            elif old:
                return "no longer stopped", self.spent - old.spent
            elif new:
                return "newly stopped", new.spent - self.spent
        return None


class Effects:
    """Judges one pass over a log by the policy in force, which is number 0, and by each other.

    Unlike `PolicyComparison`, it adds the ticks that a changed deadline would have brought.
    """

    def __init__(self, policies: Sequence[Policy], sessions: set[str]) -> None:
        self._reached = sessions
        stores = [DiskBackedDict(Session, _SESSIONS_IN_MEMORY) for _ in policies]
        self._processors: dict[int, list[SessionProcessor]] = defaultdict(
            lambda: [*map(SessionProcessor, policies, stores)]
        )
        self._runs: dict[str, list[_Run]] = {}
        self._reviews: dict[str, dict[str, Review]] = defaultdict(dict)

    @property
    def runs(self) -> int:
        return sum(map(len, self._runs.values()))

    def judge(self, event: Event, at: float, partition: int = 0) -> None:
        if type(event) is Hold:
            for processor in self._processors[partition]:
                processor.process(event, at)
        elif event.session_id not in self._reached:
            return
        elif isinstance(event, Review):
            self._reviews[event.session_id][event.decision_id] = event
        else:
            self._tick(event.session_id, at)
            with suppress(InvalidEvent):  # the worker did not judge it either
                results = [each.process(event, at) for each in self._processors[partition]]
                self._record(event, at, partition, results)

    def end(self, at: float) -> None:
        """The log has been read up to this time, so the deadlines before it have passed."""
        for session_id in self._runs:
            self._tick(session_id, at)

    def others(self, policy: int, spared: StoppedRun) -> dict[str, Any]:
        """The runs but `spared` that a policy alters: those marked right, then the costliest."""
        rows = sorted(
            self._rows(policy, spared),
            key=lambda row: (row["verdict"] != "right", -row["cost_usd"], -row["calls"]),
        )
        return {
            "count": len(rows),
            "marked_right": sum(row["verdict"] == "right" for row in rows),
            "calls": sum(row["calls"] for row in rows),
            "cost_usd": round(sum(row["cost_usd"] for row in rows), 6),
            "runs": rows[:RUNS_LISTED],
        }

    def _tick(self, session_id: str, until: float) -> None:
        for run in self._runs.get(session_id, [])[-1:]:
            for number, processor in enumerate(self._processors[run.partition]):
                for tick, at in due_ticks(processor, session_id, until):
                    run.add_stops(number, processor.process(tick, at), at)

    def _record(self, event: Event, at: float, partition: int, results: list[EventResult]) -> None:
        result, runs = results[0], self._runs.get(event.session_id)
        if result.session is None or not (runs or result.accepted):
            return
        is_first = result.accepted and result.session.position == 1
        if not runs or result.follows_a_run or is_first:
            runs = self._runs.setdefault(event.session_id, [])
            runs.append(_Run(event.session_id, partition, at, at))
        run = runs[-1]
        run.last_at, run.agent = at, run.agent or result.session.agent
        run.events += result.accepted
        run.spent.calls += result.call is not None
        run.spent.cost_usd += result.cost_usd
        if isinstance(event, SessionEnd) and result.accepted:
            run.outcome = run.outcome or event.outcome
        for number, each in enumerate(results):
            run.add_stops(number, each, at)

    def _rows(self, policy: int, spared: StoppedRun) -> Iterator[dict[str, Any]]:
        for run in (run for runs in self._runs.values() for run in runs):
            if run.session_id == spared.session_id and _spans(run, spared.stopped_at):
                continue
            if difference := run.difference(policy):
                kind, extra = difference
                yield {
                    "session_id": run.session_id,
                    "agent": run.agent,
                    "kind": kind,
                    "calls": extra.calls,
                    "cost_usd": round(extra.cost_usd, 6),
                    "outcome": run.outcome,
                    "verdict": self._verdict(run),
                }

    def _verdict(self, run: _Run) -> str | None:
        """Right if any of its stops was.

        A review is matched by its time if it has one: a decision's id depends on the session's
        earlier runs, which the replay may not have seen.
        """
        ids = {stop.decision_id for (policy, _), stop in run.stops.items() if policy == 0}
        verdicts = [
            review.verdict
            for review in self._reviews.get(run.session_id, {}).values()
            if (_spans(run, review.stopped_at) if review.stopped_at else review.decision_id in ids)
        ]
        return "right" if "right" in verdicts else next(iter(verdicts), None)


def _spans(run: _Run, at: float) -> bool:
    return run.began_at <= at <= run.last_at

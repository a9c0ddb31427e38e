"""A run's ancestors and descendants in this process, whichever supervisors judge them.

It does at once what the fleet app does through the log, with the same `family` and `stop` events.
The totals are absolute, so nothing counts twice where both are at work.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, Literal, Protocol, TypeVar

from msgspec.structs import replace

from ...detectors.rules import shared_budget
from ...schemas.decisions import Decision
from ...schemas.events import MAX_COUNT, MAX_USD, Event, Family, ModelTurn, Stop
from ...schemas.text import printable

_MAX_GENERATIONS = 100
_LATE_CHILD_SECONDS = 30.0  # for which a run that was stopped still stops new children
_CHILD_STOPS = 64  # that are kept from one request to the next
_QUOTED = 3  # of their reasons, in one piece of advice
_BARE_REQUESTS = 500  # in one session, which keeps it well short of the circuit breaker


def about_a_child(reason: str) -> str:
    return f"A sub-agent was stopped by Loopwarden. {reason}"


class Relative(Protocol):
    """What a family needs of a `Run`."""

    session_id: str
    active_at: float
    family: "RunFamily[Any]"

    @property
    def stopped(self) -> Decision | None: ...
    @property
    def own_stop(self) -> Decision | None: ...
    def send_totals(self, totals: Family) -> None: ...
    def end(self, outcome: Literal["stopped"] | None = None) -> None: ...


R = TypeVar("R", bound=Relative)


class RunFamily(Generic[R]):
    """Locks are taken from a descendant to its ancestors, and never the other way."""

    def __init__(self, session_id: str, parent: R | None) -> None:
        above = (parent, *parent.family.ancestors) if parent else ()
        self.ancestors: tuple[R, ...] = above[:_MAX_GENERATIONS]  # the nearest first
        self.key: object = parent.family.key if parent else object()  # the same for all relatives
        self._session_id = session_id
        self.child_stops = ChildStops()
        self._totals = Family(session_id=session_id)
        self._takes_children_until = math.inf
        self._bare: R | None = None
        self._bare_requests = 0
        self._lock = threading.Lock()

    @property
    def takes_children(self) -> bool:
        return time.monotonic() < self._takes_children_until

    def uses(self, session_id: str) -> bool:
        """Whether the id is, or is part of, that of the run or an ancestor, as a thread's is."""
        used = [self._session_id, *(run.session_id for run in self.ancestors)]
        return any(f"{each}/".startswith(f"{session_id}/") for each in used)

    def inherited_stop(self) -> Stop | None:
        """A budget across sessions stops only its own scope, so its stop is not passed on."""
        for ancestor in reversed(self.ancestors):
            stop = ancestor.own_stop
            if stop and stop.is_kill and stop.strategy != shared_budget.STRATEGY:
                reason = printable(f"{ancestor.session_id} ({stop.strategy})", 200)
                return Stop(session_id=self._session_id, by="parent", reason=reason)
        return None

    def pass_up(self, event: Event, is_first: bool) -> None:
        """Count one of the run's events, which has been priced, for each ancestor."""
        cost_usd, tokens = _spend_of(event)
        for depth, ancestor in enumerate(self.ancestors, 1):
            ancestor.active_at = time.time()
            if is_first or cost_usd or tokens:
                ancestor.send_totals(ancestor.family._add(is_first, depth, cost_usd, tokens))

    def child_for_a_bare_request(self, start_child: Callable[[], R]) -> R:
        """The child that has the spend of requests which the run's tools make outside any agent."""
        with self._lock:
            full = self._bare if self._bare_requests >= _BARE_REQUESTS else None
            if self._bare is None or full:
                self._bare = start_child()
                self._bare_requests = 0
            self._bare_requests += 1
            child = self._bare
        if full:
            full.end()
        return child

    def end(self, stop: Decision | None) -> None:
        """`stop` is the decision that ended the run, if one did."""
        if stop and self.ancestors:
            self.ancestors[0].family.child_stops.add(stop)
        self._takes_children_until = time.monotonic() + _LATE_CHILD_SECONDS if stop else 0.0
        self.ancestors = ()
        if self._bare:
            self._bare.end("stopped" if self._bare.stopped else None)

    def _add(self, is_new: bool, depth: int, cost_usd: float, tokens: int) -> Family:
        with self._lock:
            totals = self._totals
            self._totals = replace(
                totals,
                descendants=totals.descendants + is_new,
                depth=max(totals.depth, depth),
                cost_usd=min(totals.cost_usd + cost_usd, MAX_USD),
                tokens=min(totals.tokens + tokens, MAX_COUNT),
            )
            return self._totals


class ChildStops:
    """Why children were stopped, from one of their parent's checks to the next."""

    def __init__(self) -> None:
        self._stops = deque[Decision](maxlen=_CHILD_STOPS)
        self._told: set[str] = set()  # the reasons that a tool's result has given
        self.news: list[str] = []  # the others, for the next request

    def add(self, stop: Decision) -> None:
        self._stops.append(stop)

    def without_reasons(self, output: str) -> str:
        """The output with the rule in place of each reason.

        A reason quotes the child's calls. Left in, it would make each new child's stop pass for a
        new result.
        """
        for stop in self._stops.copy():
            if stop.reason in output:
                self._told.add(stop.reason)
                output = output.replace(stop.reason, stop.strategy)
        return output

    def gather_news(self) -> None:
        reasons = dict.fromkeys(self._stops.popleft().reason for _ in range(len(self._stops)))
        self.news = [about_a_child(text) for text in reasons if text not in self._told][:_QUOTED]
        self._told.clear()


def _spend_of(event: Event) -> tuple[float, int]:
    """Nothing, if the figures are invalid. The supervisor reports such an event."""
    if isinstance(event, ModelTurn):
        with suppress(TypeError, ValueError, OverflowError):
            cost_usd, tokens = float(event.cost_usd or 0), int(event.total_tokens or 0)
            if 0 <= cost_usd <= MAX_USD and 0 <= tokens <= MAX_COUNT:
                return cost_usd, tokens
    return 0.0, 0

"""Sessions failing on one tool in one way: the tool is down, and they are not to blame.

That is so for many sessions with any error. It is also so for a few, if they are most of the tool's
callers and the error is a service's. A few are first suspected, which holds back their stops but
tells nobody, because the callers who would prove it wrong may not have been heard from yet.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from operator import itemgetter

from ...detectors.rules import LOOP_STRATEGIES
from ...schemas.events import WHOLE_FLEET, Hold
from ...schemas.text import printable
from ..stats.reports import ToolOutcome
from .callers import Alike, Callers, Failure
from .errors import signature
from .incidents import LEASE_SECONDS, RENEW_SECONDS, Incidents, Outage
from .sessions import MAX_RECENT, SessionIndex
from .stops import StopLog
from .totals import Totals

SUSPECTED_FROM, SEVERAL = 2, 3  # sessions
SUSPECTED_SECONDS = 20.0  # the longest that a suspicion holds back stops
CONFIRM_SECONDS = 3.0  # and the shortest that it lasts before it is announced
QUIET_SECONDS = 5.0  # an outage ends after this long with successes and without its error
MAX_OUTAGES = 100
_MAX_RECOVERED = 1000  # tools for which the end of the last outage is kept
_MAX_NAMED = 5  # stopped sessions, in an announcement


@dataclass(slots=True)
class _Watch:
    """An outage as this process has seen it."""

    began: float
    failed_at: float = 0.0
    successes: int = 0  # since `failed_at`, of sessions that had been failing
    held_at: float = 0.0
    sessions: int = 0  # that are failing, and have not ended
    ended: int = 0  # that have ended since they failed


class Outages:
    def __init__(
        self,
        incidents: Incidents,
        totals: Totals,
        sessions: SessionIndex,
        stops: StopLog,
        threshold: int,
        window: float,
    ) -> None:
        self.threshold, self.window, self._stops = threshold, window, stops
        self._incidents, self._totals, self._sessions = incidents, totals, sessions
        # These three are by tool.
        self._callers = defaultdict[str, Callers](lambda: Callers(window))
        self._suspected_at: dict[str, float] = {}
        self._watches: dict[str, _Watch] = {}

    def fold(
        self, successes: Mapping[str, Mapping[int, float]], outcomes: list[ToolOutcome]
    ) -> None:
        for tool, times in successes.items():
            self._callers[tool].add_successes(times)
        for outcome in outcomes:
            if outcome.at > (recovered_at := self._recovered_at(outcome.tool)):
                self._callers[outcome.tool].add_outcome(outcome, recovered_at)
                self._note(outcome)

    def sessions(self, tool: str) -> int:
        """How many sessions are failing in this tool's outage, and have not ended."""
        return self._watches[tool].sessions if tool in self._watches else 0

    def ended(self, tool: str) -> int:
        """How many more have failed in it within the window, and then ended."""
        return self._watches[tool].ended if tool in self._watches else 0

    def step(self, now: float) -> list[Hold]:
        """Announce what has begun or ended, and return the holds for every partition."""
        self._forget_before(now - self.window)
        known = self._incidents.outages
        failing = [tool for tool, each in self._callers.items() if each.failing]
        tools = dict.fromkeys([*failing, *self._suspected_at] if self.threshold else ())
        holds = [hold for tool in tools if tool not in known for hold in self._examine(tool, now)]
        return holds + [hold for tool in list(known) for hold in self._follow(tool, now)]

    def _note(self, outcome: ToolOutcome) -> None:
        if watch := self._watches.get(outcome.tool):
            if outcome.error is None:
                watch.successes += 1
            elif signature(outcome.error) == self._incidents.outages[outcome.tool].signature:
                watch.failed_at, watch.successes = max(watch.failed_at, outcome.at), 0

    def _forget_before(self, time: float) -> None:
        for tool, callers in list(self._callers.items()):
            callers.forget_before(time)
            if not callers:
                del self._callers[tool]

    def _recovered_at(self, tool: str) -> float:
        return self._incidents.recovered.get(tool, 0.0)

    def _has_ended(self, failure: Failure) -> bool:
        """Whether the run that made this call has ended."""
        session = self._sessions.by_id.get(failure.session_id)
        return session is not None and (bool(session.outcome) or session.began_at > failure.at)

    def _commonest(self, tool: str) -> Alike:
        return self._callers[tool].commonest(lambda: self._totals.callers(tool))

    def _strikes_most(self, tool: str, alike: Alike, least: int) -> bool:
        """Whether at least that many sessions, and most of the callers, find a service failing."""
        enough = alike.size >= least and alike.blames_a_service
        return enough and alike.size > self._callers[tool].others(alike)

    def _examine(self, tool: str, now: float) -> list[Hold]:
        """Look for an outage of a tool that has none."""
        alike, has_room = self._commonest(tool), len(self._incidents.outages) < MAX_OUTAGES
        if alike.size >= self.threshold and has_room:
            self._begin(tool, alike, now)
        elif not (has_room and self._strikes_most(tool, alike, SUSPECTED_FROM)):
            return [] if self._suspected_at.pop(tool, None) is None else [_release(tool)]
        elif tool not in self._suspected_at:
            self._suspected_at[tool] = now
            return [_hold(tool, SUSPECTED_SECONDS, few=True)]
        elif alike.size >= SEVERAL and now - self._suspected_at[tool] >= CONFIRM_SECONDS:
            self._begin(tool, alike, now)
        return []

    def _begin(self, tool: str, alike: Alike, now: float) -> None:
        since, few = self._callers[tool].began(alike), alike.size < self.threshold
        outage = self._incidents.outages[tool] = Outage(since, alike.signature, alike.example, few)
        self._watches[tool] = _Watch(began=since, failed_at=now)
        self._suspected_at.pop(tool, None)
        way = f' with "{outage.error}"' if outage.error else ""
        fail = "have failed" if any(map(self._has_ended, alike.failures)) else "are failing"
        reason = f"Shared outage: {alike.size} sessions {fail} on {printable(tool)}{way}"
        if stopped := self._claim_stops(tool, alike):
            names = ", ".join(printable(name, 80) for name in stopped[:_MAX_NAMED])
            more = f" and {len(stopped) - _MAX_NAMED} more" if len(stopped) > _MAX_NAMED else ""
            reason += f". Stopped before it was recognised: {names}{more}"
        self._incidents.announce(
            "escalate",
            "shared_outage",
            reason,
            "Check the tool. Loop stops that it causes are held back until it recovers.",
            since=since,
            now=now,
            settings=(self.threshold, self.window),
            tool=tool,
        )

    def _claim_stops(self, tool: str, alike: Alike) -> list[str]:
        """Note the loop stops that this outage caused, and return their sessions."""
        failing_since = {failure.session_id: failure.since for failure in alike.failures}
        caused = {
            stop.decision.id: name
            for name, since in failing_since.items()
            for stop in self._stops.of_session(name)
            if stop.decision.strategy in LOOP_STRATEGIES
            and not stop.decision.shadow
            and stop.decision.at >= since
        }
        known = self._incidents.outage_stops | dict.fromkeys(caused, tool)
        self._incidents.outage_stops = dict([*known.items()][-MAX_RECENT:])
        return [*dict.fromkeys(caused.values())]

    def _follow(self, tool: str, now: float) -> list[Hold]:
        watch = self._watches.setdefault(tool, _Watch(began=now, failed_at=now))
        alike, outage = self._commonest(tool), self._incidents.outages[tool]
        watch.ended = sum(map(self._has_ended, alike.failures))
        watch.sessions = alike.size - watch.ended
        # A worker that lags may report the first failures last.
        outage.since = min(outage.since, self._callers[tool].failing_since(outage.signature))
        outage.few = outage.few and alike.size < self.threshold
        is_down = alike.size >= max(self.threshold, 1) or self._strikes_most(tool, alike, SEVERAL)
        if is_down and alike.signature != outage.signature:  # it now fails in another way
            outage.signature, outage.error, watch.failed_at = alike.signature, alike.example, now
        self._claim_stops(tool, alike)
        if not self.threshold or self._is_over(tool, alike, is_down, now):
            self._end(tool, now)
            return [_release(tool)]
        if now - watch.held_at < RENEW_SECONDS:
            return []
        watch.held_at = now
        return [_hold(tool, LEASE_SECONDS, outage.few)]

    def _is_over(self, tool: str, alike: Alike, is_down: bool, now: float) -> bool:
        watch, few = self._watches[tool], self._incidents.outages[tool].few
        enough = 1 if few else self.threshold / 10
        if now - watch.failed_at > QUIET_SECONDS and (
            watch.successes >= enough or self._works_for_others(tool, alike, min(enough, SEVERAL))
        ):
            return True
        if is_down or now - watch.began <= self.window:
            return False  # after a restart, it takes a whole window to learn who is failing
        return few or alike.size < self.threshold / 5

    def _works_for_others(self, tool: str, alike: Alike, least: float) -> bool:
        """Whether sessions that never failed show a recovery, as those that did have ended.

        They show nothing if only one of the tool's operations is down. That is likely if calls
        succeeded all along, or if the outage came back soon after it had seemed to be over.
        """
        watch, callers = self._watches[tool], self._callers[tool]
        came_back = self._incidents.outages[tool].since - self._recovered_at(tool) <= self.window
        if came_back or watch.sessions > alike.size / 5:
            return False
        return callers.is_back(alike) and callers.succeeded_after(watch.failed_at) >= least

    def _end(self, tool: str, now: float) -> None:
        since = self._incidents.outages.pop(tool).since
        recovered = sorted((self._incidents.recovered | {tool: now}).items(), key=itemgetter(1))
        self._incidents.recovered = dict(recovered[-_MAX_RECOVERED:])
        del self._watches[tool]
        self._callers[tool].forget_failures()
        self._incidents.announce(
            "continue",
            "shared_outage",
            f"Outage over: sessions have stopped failing on {printable(tool)}, "
            f"after {now - since:.0f} s",
            "Carry on. Loop stops apply to this tool again.",
            since=since,
            now=now,
            settings=(self.threshold, self.window),
            tool=tool,
        )


def _hold(tool: str, seconds: float, few: bool) -> Hold:
    """A few failures may come through a tool that does much else, such as a shell."""
    return Hold(
        session_id=WHOLE_FLEET, kind="outage", tool=tool, seconds=seconds, failures_only=few
    )


def _release(tool: str) -> Hold:
    return Hold(session_id=WHOLE_FLEET, kind="outage", tool=tool, active=False)

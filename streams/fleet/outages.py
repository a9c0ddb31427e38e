"""Many sessions failing on one tool in one way: the tool is down, and they are not to blame.

A session counts while its latest call to the tool is a failure, and a recent one. Sessions that
fail once and then succeed, as at any busy hour, therefore never add up to an outage.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from ...schemas.events import WHOLE_FLEET, Hold
from ...schemas.text import printable
from ..stats.reports import ToolOutcome
from .errors import signature
from .incidents import LEASE_SECONDS, RENEW_SECONDS, Incidents, Outage
from .totals import Totals

QUIET_SECONDS = 5.0  # an outage ends after this long with successes and without its error
MAX_OUTAGES = 100


@dataclass(slots=True)
class _Watch:
    """An outage as this process has seen it."""

    began: float
    failed_at: float = 0.0
    successes: int = 0  # since `failed_at`
    held_at: float = 0.0
    sessions: int = 0


@dataclass
class Outages:
    incidents: Incidents
    totals: Totals
    threshold: int
    window: float
    _failing: dict[str, dict[str, ToolOutcome]] = field(
        default_factory=dict[str, dict[str, ToolOutcome]]
    )
    _watches: dict[str, _Watch] = field(default_factory=dict[str, _Watch])

    def fold(self, outcome: ToolOutcome) -> None:
        tool = outcome.tool
        if outcome.at <= self.incidents.recovered.get(tool, 0.0):
            return
        sessions = self._failing.setdefault(tool, {})
        watch = self._watches.get(tool)
        if outcome.error is None:
            sessions.pop(outcome.session_id, None)
            if watch:
                watch.successes += 1
        else:
            sessions[outcome.session_id] = outcome
            if watch and signature(outcome.error) == self.incidents.outages[tool].signature:
                watch.failed_at, watch.successes = max(watch.failed_at, outcome.at), 0

    def sessions(self, tool: str) -> int:
        """How many sessions are failing in this tool's outage; 0 if it has none."""
        return self._watches[tool].sessions if tool in self._watches else 0

    def step(self, now: float) -> list[Hold]:
        """Announce what has begun or ended, and return the holds for every partition."""
        self._forget_before(now - self.window)
        known = self.incidents.outages
        for tool, failing in self._failing.items():
            if 0 < self.threshold <= len(failing) and tool not in known:
                way, alike = self._commonest(tool)
                if len(alike) >= self.threshold and len(known) < MAX_OUTAGES:
                    self._begin(
                        tool, Outage(_earliest(alike), way, _example(alike)), len(alike), now
                    )
        return [hold for tool in list(known) for hold in self._follow(tool, now)]

    def _forget_before(self, time: float) -> None:
        for tool, failing in list(self._failing.items()):
            for name in [name for name, outcome in failing.items() if outcome.at < time]:
                del failing[name]
            if not failing:
                del self._failing[tool]
        recovered = self.incidents.recovered
        self.incidents.recovered = {tool: at for tool, at in recovered.items() if at >= time}

    def _commonest(self, tool: str) -> tuple[str, list[ToolOutcome]]:
        ways: defaultdict[str, list[ToolOutcome]] = defaultdict(list)
        for outcome in self._failing.get(tool, {}).values():
            ways[signature(outcome.error or b"")].append(outcome)
        # Failures with no message count as alike only if at least half of the callers have them.
        if "" in ways and 2 * len(ways[""]) < self.totals.callers(tool):
            del ways[""]
        return max(ways.items(), key=lambda way: len(way[1]), default=("", list[ToolOutcome]()))

    def _begin(self, tool: str, outage: Outage, count: int, now: float) -> None:
        since = outage.since
        self.incidents.outages[tool] = outage
        self._watches[tool] = _Watch(began=since, failed_at=now)
        way = f' with "{outage.error}"' if outage.error else ""
        self.incidents.announce(
            "escalate",
            "shared_outage",
            f"Shared outage: {count} sessions are failing on {printable(tool)}{way}",
            "Check the tool. Loop stops that it causes are held back until it recovers.",
            since=since,
            now=now,
            settings=(self.threshold, self.window),
            tool=tool,
        )

    def _follow(self, tool: str, now: float) -> list[Hold]:
        watch = self._watches.setdefault(tool, _Watch(began=now, failed_at=now))
        way, alike = self._commonest(tool)
        watch.sessions = len(alike)
        outage = self.incidents.outages[tool]
        if (
            watch.sessions >= self.threshold and way != outage.signature
        ):  # still down, in another way
            outage.signature, outage.error, watch.failed_at = way, _example(alike), now
        working = watch.successes >= self.threshold / 10 and now - watch.failed_at > QUIET_SECONDS
        # After a restart, it takes a whole window to learn again which sessions are failing.
        faded = watch.sessions < self.threshold / 5 and now - watch.began > self.window
        if working or faded or not self.threshold:
            self._end(tool, now)
            return [Hold(session_id=WHOLE_FLEET, kind="outage", tool=tool, active=False)]
        if now - watch.held_at < RENEW_SECONDS:
            return []
        watch.held_at = now
        return [Hold(session_id=WHOLE_FLEET, kind="outage", tool=tool, seconds=LEASE_SECONDS)]

    def _end(self, tool: str, now: float) -> None:
        since = self.incidents.outages.pop(tool).since
        self.incidents.recovered[tool] = now
        del self._watches[tool]
        self._failing.pop(tool, None)
        self.incidents.announce(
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


def _earliest(outcomes: list[ToolOutcome]) -> float:
    return min(outcome.at for outcome in outcomes)


def _example(outcomes: list[ToolOutcome]) -> str:
    return printable((outcomes[0].error or b"").decode(errors="ignore"), 160)

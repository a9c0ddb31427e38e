"""A cap on loop stops per minute.

Counting stops and pausing at the cap would react too late to a burst. So a hold on loop stops is
always active, and lists the sessions that have a permit to be stopped. The permits and the last
minute's stops together stay within the cap.
"""

from dataclasses import dataclass

from ...detectors.rules import LOOP_STRATEGIES
from ...schemas.events import WHOLE_FLEET, Hold
from ..stats.reports import ReadPosition
from ..stats.summaries import SessionSummary
from .incidents import LEASE_SECONDS, RENEW_SECONDS, Incidents
from .sessions import SessionIndex

TURN_SECONDS = 10.0  # how long a session keeps a permit that another is waiting for
IN_FLIGHT_SECONDS = 1.0  # for a withdrawal to reach the log


@dataclass(slots=True)
class _Permit:
    partition: int
    granted_at: float
    withdrawn_at: float | None = None


class Cap:
    def __init__(self, incidents: Incidents, sessions: SessionIndex, per_minute: int) -> None:
        self.per_minute = per_minute
        self.stops: dict[str, float] = {}  # when each loop stop of the last minute was made
        self.waiting = 0
        self._incidents, self._sessions = incidents, sessions
        self._permits: dict[str, _Permit] = {}
        self._last_turn: dict[str, float] = {}
        self._sent: dict[int, tuple[float, tuple[str, ...]]] = {}

    def touch(self, session: SessionSummary) -> None:
        for decision in session.decisions if self.per_minute else ():
            enforced_stop = decision.action == "stop" and not decision.shadow
            if enforced_stop and decision.strategy in LOOP_STRATEGIES:
                self.stops[decision.id] = decision.at
        if session.killed:
            self._permits.pop(session.session_id, None)

    def step(self, now: float, progress: dict[int, ReadPosition]) -> list[tuple[int, Hold]]:
        """The holds to write, each with its partition."""
        if not self.per_minute:
            self._announce(now)
            return []
        self.stops = {name: at for name, at in self.stops.items() if at > now - 60}
        suspects = {
            name: session
            for name, session in self._sessions.flagged.items()
            if session.hits and not session.killed and session.last_at > now - LEASE_SECONDS * 10
        }
        self._last_turn = {name: at for name, at in self._last_turn.items() if name in suspects}
        self._withdraw(suspects, now, progress)
        self._grant(suspects, now)
        self._announce(now)
        return [(each, hold) for each in progress for hold in self._hold(each, now)]

    def _withdraw(
        self, suspects: dict[str, SessionSummary], now: float, progress: dict[int, ReadPosition]
    ) -> None:
        """A withdrawn permit counts against the cap until its worker has read the withdrawal."""
        crowded = len(self.stops) + len(suspects) > self.per_minute
        for name, permit in list(self._permits.items()):
            if permit.withdrawn_at is None:
                if name not in suspects or (crowded and now - permit.granted_at > TURN_SECONDS):
                    permit.withdrawn_at = now
            elif progress[permit.partition].at > permit.withdrawn_at + IN_FLIGHT_SECONDS:
                del self._permits[name]

    def _grant(self, suspects: dict[str, SessionSummary], now: float) -> None:
        """Warned sessions first and, among them, those that have waited longest."""
        queue = sorted(
            (session for name, session in suspects.items() if name not in self._permits),
            key=lambda session: (
                not session.in_force,
                self._last_turn.get(session.session_id, 0),
                -session.hits,
            ),
        )
        room = max(self.per_minute - len(self.stops) - len(self._permits), 0)
        for session in queue[:room]:
            self._permits[session.session_id] = _Permit(session.partition, now)
            self._last_turn[session.session_id] = now
        self.waiting = sum(
            1 for session in queue[room:] if session.in_force and session.last_at > now - 60
        )

    def _hold(self, partition: int, now: float) -> list[Hold]:
        permits = tuple(
            name
            for name, permit in self._permits.items()
            if permit.partition == partition and permit.withdrawn_at is None
        )
        sent_at, sent = self._sent.get(partition, (0.0, ()))
        if permits == sent and now - sent_at < RENEW_SECONDS:
            return []
        self._sent[partition] = now, permits
        return [Hold(session_id=WHOLE_FLEET, kind="cap", seconds=LEASE_SECONDS, permits=permits)]

    def _announce(self, now: float) -> None:
        incidents, most = self._incidents, self.per_minute
        since, full = incidents.capped_since, 0 < most <= len(self.stops)
        if since is None and full and self.waiting:
            incidents.capped_since = now
            incidents.announce(
                "escalate",
                "stop_cap",
                f"Stop cap reached: {most} loop stops in a minute, with more sessions waiting",
                "Look for a common cause. The waiting sessions are warned, and stopped in turn.",
                since=now,
                now=now,
                settings=most,
            )
        elif since is not None and not full and not self.waiting:
            incidents.capped_since = None
            incidents.announce(
                "continue",
                "stop_cap",
                "Stops are below the cap again",
                "Carry on.",
                since=since,
                now=now,
                settings=most,
            )

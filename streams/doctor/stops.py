"""Whether anything carries out the stops, which a `session_end` shows, or else a proxy."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, Self

from ...client.connection import Connection
from ...client.kafka import read_range
from ...history.readers.report import counted
from ...schemas.decisions import Decision
from ...schemas.errors import InvalidDecision
from ...schemas.events import (
    PROXY_LABEL,
    Checkpoint,
    Event,
    ModelTurn,
    SessionEnd,
    SessionStart,
    ToolCall,
)
from ...schemas.text import printable
from ...schemas.wire import decode_decision
from ..stats.reports import UNNAMED
from .checks import Check

GRACE_SECONDS = 30.0  # for a run to end
_ADVICE = (
    "Let a kill switch, an adapter or a hook end the run, and confirm with a `session_end` whose "
    "`outcome` is `stopped`"
)


@dataclass
class _Stop:
    decision: Decision
    at: float
    escalated: bool = False  # the session went on
    lifted: bool = False
    confirmed: bool = False
    running: bool = False  # an operator can also stop an id that no run has

    def state(self, now: float) -> Literal["settled", "waiting", "unconfirmed"]:
        if self.confirmed or not (self.escalated or (self.running and not self.lifted)):
            return "settled"
        return "unconfirmed" if self.escalated or now - self.at > GRACE_SECONDS else "waiting"


class Stops:
    """The last stop of each session. Read the decisions first, and then `add` the events."""

    def __init__(self) -> None:
        self._stops: dict[str, _Stop] = {}

    @classmethod
    async def read(cls, connection: Connection, since: float) -> Self:
        stops = cls()
        async for batch in read_range(connection, connection.topics.control, since):
            for record in batch:
                with suppress(InvalidDecision):
                    stops.decided(decode_decision(record.value or b""), record.timestamp / 1000)
        return stops

    def decided(self, decision: Decision, at: float) -> None:
        stop = self._stops.get(decision.session_id)
        if decision.is_kill and decision.action == "stop":
            if stop is None or stop.decision.id != decision.id:
                self._stops[decision.session_id] = _Stop(decision, at)
        elif stop and not stop.lifted:
            stop.escalated |= decision.is_kill and decision.strategy != "silence"
            stop.lifted = decision.action == "continue"

    def add(self, event: Event, at: float) -> None:
        if (stop := self._stops.get(event.session_id)) is None:
            return
        if isinstance(event, SessionEnd):
            stop.running = False
            stop.confirmed |= event.outcome == "stopped" and at >= stop.at
        elif isinstance(event, ToolCall | ModelTurn | Checkpoint | SessionStart):
            stop.running = PROXY_LABEL not in (event.labels or ())

    def checks(self, since: float, now: float) -> list[Check]:
        """`since` is where the events begin, so that older stops are not taken for unconfirmed."""
        stops = sorted((s for s in self._stops.values() if s.at >= since), key=lambda s: s.at)
        unsettled = defaultdict[tuple[str, str], list[_Stop]](list)
        for stop in stops:
            if (state := stop.state(now)) != "settled":
                unsettled[stop.decision.agent or UNNAMED, state].append(stop)
        checks = [_check(agent, state, some) for (agent, state), some in unsettled.items()]
        text = f"{counted(len(stops), 'stop')}, none left unconfirmed"
        return checks or [Check("stops", "ok", text if stops else "No session was stopped")]


def _check(agent: str, state: str, stops: list[_Stop]) -> Check:
    last, went_on = stops[-1], sum(stop.escalated for stop in stops)
    text = f"Agent {printable(agent)} has {counted(len(stops), 'unconfirmed stop')}"
    text += f", the last of session {printable(last.decision.session_id, 80)}"
    if state == "waiting":
        return Check("stops", "note", f"{text}; it may still be ending", last_at=last.at)
    text += f"; {counted(went_on, 'run')} went on" if went_on else ""
    return Check("stops", "problem", text, _ADVICE, last.at)

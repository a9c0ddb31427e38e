"""What the demo has seen on the events and control topics."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from ...schemas.decisions import Decision
from ...schemas.events import Event, SessionEnd, SessionStart, ToolCall
from .agents import DemoAgent

Mark = Literal["ok", "error", "warn", "stop"]


@dataclass
class AgentRow:
    """An agent's latest session, or all of its sessions if it has many at once."""

    agent: DemoAgent
    session_id: str = ""
    marks: deque[Mark] = field(default_factory=lambda: deque(maxlen=40))  # of the latest calls
    decision: Decision | None = None
    outcome: str | None = None
    failing: set[str] = field(default_factory=set[str])
    outcomes: Counter[str | None] = field(default_factory=Counter[str | None])

    @property
    def is_group(self) -> bool:
        return self.agent.copies > 1

    def add_call(self, call: ToolCall) -> None:
        """The two topics are read separately, so a decision can arrive before its call."""
        decision = self.decision
        overtaken = decision and decision.seq == call.seq and decision.action != "continue"
        verdict: list[Mark] = [self.marks.pop()] if overtaken else []
        self.marks.extend((call.status or "ok", *verdict))


class DemoState:
    """Anyone may send to the demo's Kafka; only the demo's own agents have rows."""

    def __init__(self, agents: Sequence[DemoAgent]) -> None:
        self.rows = {agent.name: AgentRow(agent) for agent in agents}
        self.calls = 0
        self.feed: deque[Decision] = deque(maxlen=100)
        self.outage: Decision | None = None  # the fleet's latest decision about an outage
        self._running: set[str] = set()
        self._stopped: set[str] = set()

    @property
    def unconfirmed(self) -> set[str]:
        """Sessions that were told to stop, and have not yet ended."""
        return self._stopped & self._running

    def ended(self, outcome: str, stuck: bool | None = None) -> int:
        rows = (row for row in self.rows.values() if stuck in (None, row.agent.stuck))
        return sum(row.outcomes[outcome] for row in rows)

    def row_of(self, session_id: str) -> AgentRow | None:
        return self.rows.get(session_id.rpartition("-")[0])

    def on_event(self, event: Event) -> None:
        if (row := self.row_of(event.session_id)) is None:
            return
        if type(event) is SessionStart:
            self._running.add(event.session_id)
            row.session_id, row.decision, row.outcome = event.session_id, None, None
            if not row.is_group:
                row.marks.clear()
        elif type(event) is ToolCall:
            self.calls += 1
            row.add_call(event)
            (row.failing.add if event.status == "error" else row.failing.discard)(event.session_id)
        elif type(event) is SessionEnd:
            for sessions in (self._running, self._stopped, row.failing):
                sessions.discard(event.session_id)
            row.outcomes[event.outcome] += 1
            row.outcome = event.outcome

    def on_decision(self, decision: Decision) -> bool:
        """Record it. Returns whether to show it: a group's many warnings would hide the rest."""
        row = self.row_of(decision.session_id)
        if decision.strategy == "shared_outage":
            self.outage = decision
        elif row and row.is_group and not decision.halts:
            return False
        elif row and row.session_id == decision.session_id:
            row.decision = decision
            if decision.action != "continue":
                row.marks.append("stop" if decision.halts else "warn")
        if decision.is_kill and row:
            self._stopped.add(decision.session_id)
        self.feed.append(decision)
        return True

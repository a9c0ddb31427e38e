"""Turns what the rules say about one event into changes of level, and those into decisions."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec
from xxhash import xxh3_128_hexdigest

from ..schemas.decisions import Action, Decision, Evidence
from ..schemas.events import Event, Family, Tick
from ..schemas.policy import Policy
from ..schemas.rules import Ladder
from .duplicates import identity
from .findings import Finding
from .ladder import RANK, Standing
from .limits import Verdict
from .session import Session

_STOPPED_FOR = {
    "exact_repeat": "for repeating one call",
    "fuzzy_repeat": "for repeating nearly the same call",
    "output_stagnation": "for calls that returned nothing new",
    "circuit_breaker": "for making too many calls",
    "bound_iterations": "at its iteration bound",
    "bound_time": "at its time bound",
    "bound_cost": "at its cost bound",
    "bound_tokens": "at its token bound",
    "bound_required": "for declaring no bound",
    "runaway_spawning": "for starting too many agents",
    "parent_stopped": "with its parent",
    "operator": "by an operator",
}


@dataclass(slots=True)
class Hearing:
    """One event before one session, and the decisions that it has led to."""

    policy: Policy
    session: Session
    event: Event
    decisions: list[Decision] = field(default_factory=list[Decision], init=False)

    def standings(self) -> list[tuple[Standing, bool]]:
        enforced, shadow = self.session.enforced, self.session.shadow
        return [(enforced, False)] if shadow is None else [(enforced, False), (shadow, True)]

    def raise_level(self, verdicts: Iterable[Verdict]) -> None:
        """Follow the gravest verdict, unless the session already stands there or is stopped."""
        for action, finding, shadow in sorted(verdicts, key=lambda v: -RANK[v.action]):
            standing = self.session.standing(shadow)
            if not standing.halted and RANK[action] > RANK[standing.level]:
                self.decide(action, finding, shadow)

    def recover(self, verdicts: list[Verdict]) -> None:
        """Withdraw a warning for which no cause is left."""
        for standing, shadow in self.standings():
            if standing.level != "warn" or (standing.hits and standing.strategy != "silence"):
                continue
            if all(verdict.shadow != shadow for verdict in verdicts):
                self.release(shadow, "Recovered: the session is making progress again")

    def release(self, shadow: bool, reason: str) -> None:
        standing = self.session.standing(shadow)
        if standing.level != "continue":
            self.decide("continue", Finding(standing.strategy, 1.0, reason, "Carry on."), shadow)
        standing.hits = standing.ignored = 0

    def count_defiance(self, ladder: Ladder) -> None:
        """Escalate a session that goes on after its stop."""
        for standing, shadow in self.standings():
            if standing.level == "stop" and standing.strategy != "contract_met":
                standing.ignored += 1
                if standing.ignored >= ladder.escalate - ladder.stop:
                    finding = Finding(
                        standing.strategy,
                        1.0,
                        self._defiance(standing),
                        "This run has been stopped. Make no more tool calls.",
                        self.session.window[-standing.ignored :],
                    )
                    self.decide("escalate", finding, shadow)

    def _defiance(self, standing: Standing) -> str:
        cause = _STOPPED_FOR.get(standing.strategy, "for going round in a loop")
        steps = "tool calls or iterations" if self.session.meter.checkpoints else "tool calls"
        if standing.ignored == 1:
            steps = steps.replace("calls", "call").removesuffix("s")
        return f"Still running after a stop {cause}: {standing.ignored} more {steps} since then"

    def decide(self, action: Action, finding: Finding, shadow: bool = False) -> None:
        session, event = self.session, self.event
        standing = session.standing(shadow)
        standing.level, standing.strategy = action, finding.strategy
        ours = isinstance(event, Tick | Family)
        seq = max(session.last_seq, 0) if ours else event.seq
        if seq is None:
            seq = session.position - 1
        cause = (event.session_id, session.run, seq, identity(event), action, shadow)
        decision = Decision(
            v=1,
            id=xxh3_128_hexdigest(msgspec.msgpack.encode(cause)),
            scope="session",
            session_id=event.session_id,
            agent=event.agent or session.agent,
            seq=seq,
            action=action,
            strategy=finding.strategy,
            confidence=finding.confidence,
            reason=finding.reason,
            advice=finding.advice,
            evidence=Evidence(
                seqs=tuple(call.seq for call in finding.calls) or (seq,),
                tool=finding.calls[-1].tool if finding.calls else None,
                cycle_length=finding.cycle_length,
            ),
            policy=self.policy.hash,
            ts=event.ts,
            parent_session_id=session.parent,
            labels=event.labels or session.labels,
            shadow=shadow,
        )
        self.decisions.append(decision)

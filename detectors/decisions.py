"""Builds the decision that announces a session's new level."""

import msgspec
from msgspec import Struct
from xxhash import xxh3_128_hexdigest

from ..schemas.decisions import Action, Decision, Evidence
from ..schemas.events import Event
from ..schemas.policy import Policy
from .result import EventResult
from .rules.findings import Finding
from .rules.rule_set import RuleSet, rules_for
from .state.duplicates import identity
from .state.holds import Holds
from .state.session import Session


class Context(Struct, gc=False):
    """Everything at hand while one event is applied to its session."""

    policy: Policy
    session: Session
    event: Event
    at: float | None  # the log's time for the event or, in a file, its `ts`
    holds: Holds | None
    result: EventResult

    @property
    def session_rules(self) -> RuleSet:
        """The rules for the session as a whole, with no tool's overrides."""
        return rules_for(self.policy, self.session.agent, None)


def decide(context: Context, action: Action, finding: Finding, shadow: bool = False) -> None:
    """Move the session to a new level, and add the decision to the result."""
    session, event, seq = context.session, context.event, context.session.last_seq
    state = session.standing(shadow)
    state.level, state.strategy = action, finding.strategy
    session.runs.decided = True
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
            tool=(finding.calls[-1].tool or None) if finding.calls else None,
            cycle_length=finding.cycle_length,
        ),
        policy=context.policy.hash,
        ts=event.ts,
        parent_session_id=session.parent,
        labels=event.labels or session.labels,
        shadow=shadow,
        run_id=session.runs.current,
    )
    context.result.decisions = [*context.result.decisions, decision]

"""When something is due for a session although it sends nothing. All times are the log's."""

from ..schemas.decisions import Action
from ..schemas.policy import Policy
from .ladder import RANK, Standing
from .limits import bounds_in_force, silence_steps
from .session import Session

_RETRY_SECONDS = 5.0


def next_deadline(policy: Policy, session: Session) -> float | None:
    """When a tick could next change the session's level, if ever."""
    rules = policy.rules(session.agent, None)
    timed = session.declared or session.granted or rules.bounds.max_seconds
    if not (timed or rules.silence.warn_seconds or rules.silence.escalate_seconds):
        return None
    if session.ended or session.last_at is None or session.enforced.halted:
        return None
    steps: list[tuple[float, Action, bool]] = [
        (session.last_at + seconds, action, rules.silence.shadow)
        for seconds, action in silence_steps(rules.silence)
    ]
    limit, zero = bounds_in_force(session, rules).max_seconds, session.meter.zero_at
    if limit and zero is not None and rules.bounds.enabled:
        steps.append((zero + limit * rules.bounds.warn_at, "warn", rules.bounds.shadow))
        steps.append((zero + limit, "stop", rules.bounds.shadow))
    due: list[float] = []
    for time, action, shadow in steps:
        standing = (session.shadow if shadow or rules.shadow else session.enforced) or Standing()
        if not standing.halted and RANK[action] > RANK[standing.level]:
            # A tick at or after its time has had no effect: enforcement was paused.
            due.append(time if time > session.ticked_at else session.ticked_at + _RETRY_SECONDS)
    return min(due, default=None)


def expires_at(policy: Policy, session: Session) -> float:
    """When the session may be forgotten: after it has been idle, and nothing more is due."""
    return max(session.last_at or 0.0, next_deadline(policy, session) or 0.0) + policy.idle_seconds


def fresh_if_expired(policy: Policy, session: Session | None, at: float) -> Session:
    """The state to judge an event by, the same whether or not an old one was evicted yet."""
    if session is None:
        return Session()
    idle = at - (session.last_at or 0.0) > policy.idle_seconds
    return Session() if idle and at > expires_at(policy, session) else session

"""When something is due for a session although it sends nothing. All times are the log's."""

import math

from ..schemas.decisions import RANK
from ..schemas.policy import Policy
from .lifecycle import remnant_of
from .rules.rule_set import rules_for
from .state.session import LadderState, Session

_RETRY_SECONDS = 5.0
_REMNANT_SECONDS = 35 * 24 * 3600.0  # longer than a monthly job rests


def next_deadline(policy: Policy, session: Session) -> float | None:
    """When a tick could next change the session's level, if ever."""
    due: list[float] = []
    for rule in rules_for(policy, session.agent, None).timed:
        for time, action in rule.deadlines(session):
            state = (session.shadow if rule.shadow else session.enforced) or LadderState()
            if not state.halted and RANK[action] > RANK[state.level]:
                # If a tick has already come and changed nothing, enforcement was paused.
                due.append(time if time > session.ticked_at else session.ticked_at + _RETRY_SECONDS)
    if not due or session.ended or session.last_at is None or session.enforced.halted:
        return None
    return min(due)


def expires_at(policy: Policy, session: Session) -> float:
    """When the session may be replaced by what `fresh_if_expired` gives.

    That is after it has been idle and nothing more is due. What then remains lasts for 35 days, or
    for ever under an operator's stop.
    """
    if session.runs.expired:
        kept = math.inf if session.enforced.until_pardoned else _REMNANT_SECONDS
        return (session.last_at or 0.0) + policy.idle_seconds + kept
    return max(session.last_at or 0.0, next_deadline(policy, session) or 0.0) + policy.idle_seconds


def fresh_if_expired(policy: Policy, session: Session | None, at: float) -> Session:
    """The state to judge an event by: the same whether or not an expired one was replaced yet.

    A session that has had a decision leaves a remnant of a few hundred bytes, so that its stop can
    be lifted and its next run gets other decision ids. Any other gives an empty `Session()`.
    """
    if session is None:
        return Session()
    if at - (session.last_at or 0.0) <= policy.idle_seconds or at <= expires_at(policy, session):
        return session
    if session.runs.expired or not (session.runs.decided or session.level != "continue"):
        return Session()
    return fresh_if_expired(policy, remnant_of(session), at)

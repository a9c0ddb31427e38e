"""Budgets across sessions, as one session meets them.

No session can tell what its scope has spent. The fleet app adds that up, and writes a `budget` hold
when a scope is near its cap or over it. So this rule has no settings and no place in `RULES`.
"""

from collections.abc import Iterator

from ...schemas.budgets import SharedBudget, dollars, name_of
from ...schemas.policy import Policy
from ..state.holds import BudgetHold, Holds
from ..state.session import LadderState, Session
from .findings import Finding, Proposal, StrategyLabel

STRATEGY = "shared_budget"
LABEL = StrategyLabel("Shared budget", "at a budget that it shares")

Held = tuple[str, SharedBudget, str, BudgetHold]  # a budget's id, the budget, a scope and its hold


def check(
    policy: Policy, holds: Holds, session: Session, agent: str | None, at: float | None
) -> list[Proposal]:
    """What the holds call for, at an event of this agent."""
    return [
        Proposal(hold.level, _finding(id_, budget, scope, hold), is_shadow(policy, budget, agent))
        for id_, budget, scope, hold in _held(policy, holds, session, agent, at)
    ]


def note_agent(session: Session, proposals: list[Proposal], agent: str | None) -> None:
    """Keep whose event brings a stop: after a handoff, that is not the session's first agent."""
    for action, _, shadow in proposals:
        if action == "stop" and not (state := session.standing(shadow)).halted:
            state.reason = agent or ""


def has_decided(session: Session) -> bool:
    """Whether this rule set the last level of either ladder."""
    shadow = session.shadow
    return session.enforced.strategy == STRATEGY or bool(shadow and shadow.strategy == STRATEGY)


def is_shadow(policy: Policy, budget: SharedBudget, agent: str | None) -> bool:
    return budget.shadow or policy.rules(agent, None).shadow


def is_stopped(state: LadderState) -> bool:
    return state.strategy == STRATEGY and state.halted


def stopped_until(
    policy: Policy, holds: Holds, session: Session, shadow: bool, at: float | None
) -> float:
    """When the last hold behind a stop of this rule lapses; 0 if none is left."""
    agent = session.standing(shadow).reason or None
    ends = (
        hold.until
        for _, budget, _, hold in _held(policy, holds, session, agent, at)
        if hold.level == "stop" and is_shadow(policy, budget, agent) == shadow
    )
    return max(ends, default=0.0)


def lift_due(policy: Policy, holds: Holds, session: Session, at: float) -> float | None:
    """When a tick would lift a stop of this rule, if the run is under one."""
    due = [
        stopped_until(policy, holds, session, shadow, at) or at
        for state, shadow in session.ladders()
        if is_stopped(state)
    ]
    return min(due) if due and not session.ended else None


def _held(
    policy: Policy, holds: Holds, session: Session, agent: str | None, at: float | None
) -> Iterator[Held]:
    """A hold of a budget that the policy does not have is ignored."""
    for budget_id, budget in policy.budgets.items():
        scopes = holds.budgets.get(budget_id)
        if scopes and (scope := budget.scope_of(agent, session.labels)) is not None:
            hold = scopes.get(scope)
            if hold and hold.until > (at or 0.0):
                yield budget_id, budget, scope, hold


def _finding(budget_id: str, budget: SharedBudget, scope: str, hold: BudgetHold) -> Finding:
    name, who = name_of(budget_id), budget.describe(scope)
    cap = f"{dollars(hold.cap_usd)} for the {budget.per}"
    if hold.level == "warn":
        reason = f"Budget {name} is near: {who} has spent {budget.warn_at:.0%} or more of its {cap}"
        advice = "is nearly used up. Finish what matters most, and say what is left."
    else:
        reason = f"Budget {name} reached: {who} has spent its {cap}"
        advice = f"is used up for the {budget.per}. Make no more calls, and say what is left."
    return Finding(STRATEGY, 1.0, reason, f"A budget that you share with other runs {advice}")

"""One handler for each type of event. `transitions.py` has the table of them."""

from ..schemas.bounds import Bounds
from ..schemas.events import (
    Checkpoint,
    Event,
    Family,
    ModelTurn,
    Pardon,
    Resume,
    SessionEnd,
    SessionStart,
    Stop,
    Tick,
    ToolCall,
    UserTurn,
)
from ..schemas.text import printable
from . import contracts, ladder, lifecycle
from .classify.facts import classify
from .classify.turns import classify_turn
from .decisions import Context, decide
from .progress import assess
from .progress.turns import assess_turn
from .rules import LIFTED_BY_USER_TURN, shared_budget
from .rules.findings import CONTRACT_MET, Finding, Proposal
from .rules.rule_set import rules_for
from .state.holds import Holds
from .state.runs import Lift


def judge_call(context: Context, event: ToolCall) -> None:
    session, result = context.session, context.result
    rules = rules_for(context.policy, event.agent or session.agent, event.tool)
    settings = rules.settings
    session.meter.calls += 1
    _add_spend(context, event.cost_usd, event.tokens)
    session.turn_calls += 1
    session.awaits_call = False
    facts = result.call = classify(event, rules.ignore_args)
    if not settings.exempt:
        result.progress = assess(session.memory, facts, session.last_seq, settings)
    for rule in rules.stateful:
        rule.observe(session, facts)
    proposals = _check_limits(context)
    state, progress = session.enforced, result.progress
    may_loop = progress and (progress.gain == "nothing" or event.state is not None)
    if not (may_loop or proposals or state.hits or session.shadow) and state.level == "continue":
        return  # most calls end here
    if not session.is_proxied:
        ladder.count_call_after_stop(context, settings.ladder)
    if not settings.exempt:
        proposals += ladder.update_hits(context, rules)
    _follow(context, proposals)


def judge_turn(context: Context, event: ModelTurn) -> None:
    session, meter = context.session, context.session.meter
    rules = rules_for(context.policy, event.agent or session.agent, None)
    if event.status != "error":
        meter.turns += 1
    _add_spend(context, event.cost_usd, event.total_tokens)
    # A turn that made no call counts in place of one, which shows when the next turn comes.
    made_no_call, session.awaits_call = session.awaits_call, True
    session.turn_calls += made_no_call
    proposals = _check_limits(context)
    if made_no_call or session.is_proxied:
        ladder.count_call_after_stop(context, rules.settings.ladder)
    if not rules.settings.exempt:
        facts, seq = classify_turn(event), session.last_seq
        gained = assess_turn(session.memory, facts, seq, made_no_call, rules.settings)
        context.result.progress = gained
        proposals += ladder.update_turn_hits(context, rules, gained)
    _follow(context, proposals)


def declare_limits(context: Context, event: SessionStart) -> None:
    session = context.session
    session.declared = event.bounds or session.declared
    session.contract = event.contract or session.contract
    if (event.checkpoints or event.contract) and session.meter.checkpoints is None:
        session.meter.checkpoints = 0
    _follow(context, _check_limits(context))


def judge_iteration(context: Context, event: Checkpoint) -> None:
    session, result, settings = context.session, context.result, context.session_rules.settings
    result.cost_usd, result.tokens = session.meter.add_checkpoint(event)
    session.awaits_call = False
    _report_unfed_bounds(context)
    contract = None if event.ok is False else session.contract
    if contract is None or contracts.unmet(contract, event.output, event.metrics or {}):
        proposals = _check_limits(context)
        ladder.count_call_after_stop(context, settings.ladder)
        _follow(context, proposals)
    elif not session.standing(settings.shadow).halted:
        decide(context, "stop", CONTRACT_MET, settings.shadow)


def forget_loop_evidence(context: Context, event: UserTurn) -> None:
    context.session.forget_evidence()
    for state, shadow in context.session.ladders():
        state.hits = state.turn_hits = 0
        if state.strategy in LIFTED_BY_USER_TURN:
            ladder.reset(context, shadow, "A person spoke, so the evidence starts afresh")


def stop(context: Context, event: Stop) -> None:
    strategy, reason = {
        "operator": ("operator", "Stopped by an operator"),
        "parent": ("parent_stopped", "Its parent session was stopped"),
    }[event.by]
    state = context.session.enforced
    if not state.halted or (state.killed and event.by == "operator"):
        lifecycle.order_stop(context, strategy, _with_note(reason, event.reason))


def lift_and_extend_bounds(context: Context, event: Resume) -> None:
    _lift(context, "resume", "Resumed", event.bounds or Bounds())


def lift_and_allow_repeats(context: Context, event: Pardon) -> None:
    session, reason = context.session, _with_note("Pardoned", event.reason)
    session.memory.pardon()
    if session.position == 1 and not session.ended:
        # The session is unknown here, but a subscriber may still hold a stop from long ago.
        decide(context, "continue", Finding("operator", 1.0, reason, "Carry on."))
    _lift(context, "pardon", reason, Bounds())


def end_run(context: Context, event: SessionEnd) -> None:
    lifecycle.end_run(context.session)


def check_deadlines(context: Context, event: Tick) -> None:
    session, at = context.session, context.at
    if at is None or session.last_at is None or session.enforced.halted:
        at = None
    else:
        session.ticked_at = at
        session.meter.tick(at)
    ladder.raise_level(context, _check_limits(context, tick=at))


def add_descendants_usage(context: Context, event: Family) -> None:
    context.session.meter.add_family(event)
    ladder.raise_level(context, _check_limits(context))


def do_nothing(context: Context, event: Event) -> None:
    pass


def _lift(context: Context, kind: Lift, reason: str, allowance: Bounds) -> None:
    """Clear any warning or stop, unless the run under way has met its contract."""
    session = context.session
    if session.enforced.succeeded and not session.ended:
        return
    session.runs.lifted_by = kind if session.ended else None
    context.session_rules.budget.extend(session, allowance)
    if session.enforced.halted:
        session.meter.restart_clocks(context.at)
    session.forget_evidence()
    session.meter.descendants = session.meter.depth = 0
    if shared_budget.is_stopped(session.enforced) and _is_over_shared_budget(context, shadow=False):
        reason += ". Its shared budget is still used up: see `loopwarden budget extend`"
    for _, shadow in session.ladders():
        ladder.reset(context, shadow, reason)


def _add_spend(context: Context, cost_usd: float | None, tokens: int | None) -> None:
    meter, result = context.session.meter, context.result
    if cost_usd is not None or tokens is not None:
        result.cost_usd, result.tokens = meter.add_spend(cost_usd, tokens)
    if not meter.feeds_checked:
        _report_unfed_bounds(context)


def _report_unfed_bounds(context: Context) -> None:
    """Once in a run, when it has come far enough to have reported some cost or tokens."""
    session, meter = context.session, context.session.meter
    if not meter.feeds_checked and meter.should_be_fed:
        meter.feeds_checked = True
        context.result.unfed = context.session_rules.budget.unfed(session)


def _check_limits(context: Context, tick: float | None = None) -> list[Proposal]:
    """What the limit rules propose: no more than a warning while enforcement is paused."""
    session = context.session
    has_budgets = context.policy.budgets or (
        session.runs.decided and shared_budget.has_decided(session)
    )
    shared = _check_shared_budgets(context) if has_budgets else ()
    proposals: list[Proposal] = []
    for rule in rules_for(context.policy, session.agent, None).limits:
        proposals += rule.check(session, tick)
    proposals += shared  # a session's own bound names the stop, since no extension may lift that
    if proposals and context.holds and context.holds.active("pause", context.at):
        return [proposal._replace(action="warn") for proposal in proposals]
    return proposals


def _check_shared_budgets(context: Context) -> list[Proposal]:
    """What the budgets' holds propose. A warning or stop that they caused ends with its hold."""
    session, agent = context.session, context.event.agent or context.session.agent
    holds = context.holds or Holds()
    proposals = shared_budget.check(context.policy, holds, session, agent, context.at)
    for state, shadow in session.ladders():
        if state.strategy != shared_budget.STRATEGY:
            continue
        if state.halted:
            if _is_over_shared_budget(context, shadow):
                continue
            if not shadow:  # time spent stopped is neither charged nor taken for silence
                session.meter.restart_clocks(context.at)
                session.last_at = context.at
        elif state.level == "continue" or state.hits or any(p.shadow == shadow for p in proposals):
            continue
        ladder.reset(context, shadow, "Its shared budget has room again")
    shared_budget.note_agent(session, proposals, agent)
    return proposals


def _is_over_shared_budget(context: Context, shadow: bool) -> bool:
    holds, session = context.holds or Holds(), context.session
    return shared_budget.stopped_until(context.policy, holds, session, shadow, context.at) > 0


def _follow(context: Context, proposals: list[Proposal]) -> None:
    if proposals:
        ladder.raise_level(context, proposals)
    ladder.withdraw_warnings(context, proposals)


def _with_note(reason: str, note: str | None) -> str:
    return f"{reason}: {printable(note)}" if note else reason

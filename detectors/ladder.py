"""How a session's level changes.

    continue <--> warn --> stop --> escalate

Loop rules raise it through a count of hits; limit rules propose a level directly. Only a warning
ends by itself. A stop lasts until it is lifted, and a session that goes on calling after its stop
is escalated, once. Enforced rules and those in shadow mode each have a ladder of their own.
"""

from collections.abc import Iterable, Sequence

from ..schemas.decisions import RANK, Action
from ..schemas.events import ModelTurn
from ..schemas.rules import Ladder, Rules
from ..schemas.text import printable
from .decisions import Context, decide
from .progress.rules import ProgressRule
from .progress.turns import LONG_TALK, NEW_CONTENT
from .rules import CLEARED_BY_ANY_EVENT, LABELS
from .rules.findings import Finding, Proposal, StrategyLabel, confidence
from .rules.rule_set import RuleSet
from .state.session import LadderState
from .state.window import WARN_ONLY, Window

_UNKNOWN_RULE = StrategyLabel("")  # for a stop that another release stored


def level_for(hits: int, ladder: Ladder) -> Action:
    """
    >>> [level_for(hits, Ladder(warn=2, stop=4, escalate=6)) for hits in (1, 2, 4)]
    ['continue', 'warn', 'stop']
    """
    if hits < ladder.warn:
        return "continue"
    return "warn" if hits < ladder.stop else "stop"


def update_hits(context: Context, rules: RuleSet) -> list[Proposal]:
    """Run the loop rules on the last call, and propose any higher level that the hits now reach."""
    session, settings = context.session, rules.settings
    proposals: list[Proposal] = []
    if rules.has_shadow_loops:
        session.standing(shadow=True)  # starts the shadow ladder
    for state, shadow in session.ladders():
        if state.halted:
            continue
        if state.turn_hits and session.window[-1].gain != "nothing":
            _take_back_turn_hits(state, state.turn_hits)
        fired = rules.any_fires(session, shadow)
        state.hits = _hits_after(state.hits, session.window, fired, settings)
        if fired:
            most = _most_hits_under_holds(context, settings.ladder, session.window)
            state.hits = min(state.hits, most)
            action = level_for(state.hits, settings.ladder)
            if RANK[action] > RANK[state.level]:
                session.memory.cite_loop()
                proposals.append(Proposal(action, rules.strongest(session, shadow), shadow))
    return proposals


def update_turn_hits(context: Context, rules: RuleSet, gained: ProgressRule) -> list[Proposal]:
    """Run the turn rules on the last turn. New words never make up for calls that loop."""
    session, ladder, talk = context.session, rules.settings.ladder, context.session.memory.talk
    assert talk and talk.last
    if gained.gain == "progress":
        for state, _ in session.ladders():
            _take_back_turn_hits(state, state.hits if gained is NEW_CONTENT else ladder.forgive)
    rule = rules.turn_rules.get(gained.name)
    if rule is None or (state := session.standing(rule.shadow)).halted:
        return []
    before, most = state.hits, _most_hits_under_holds(context, ladder, calls=())
    if before < ladder.warn < ladder.stop:
        most = min(most, ladder.stop - 1)  # the warning is never skipped
    state.hits = min(before + max(rule.least_hits, 2 if talk.idle_turns > LONG_TALK else 1), most)
    state.turn_hits = min(state.turn_hits, before) + state.hits - before
    action = level_for(state.hits, ladder)
    if RANK[action] <= RANK[state.level]:
        return []
    session.memory.cite_turn(gained.name)
    reason, advice = rule.describe(printable(talk.last.text.decode(errors="ignore"), 100))
    finding = Finding(
        rule.name, round(confidence(0.7, len(talk.seqs)), 3), reason, advice, talk.evidence
    )
    return [Proposal(action, finding, rule.shadow)]


def _take_back_turn_hits(state: LadderState, most: int) -> None:
    if not state.halted:
        own = max(min(state.turn_hits, state.hits), 0)
        taken = min(own, most)
        state.hits, state.turn_hits = state.hits - taken, own - taken


def raise_level(context: Context, proposals: Iterable[Proposal]) -> None:
    """Follow the highest proposal, unless the session is at that level already or is stopped."""
    for action, finding, shadow in sorted(proposals, key=lambda each: -RANK[each.action]):
        state = context.session.standing(shadow)
        if not state.halted and RANK[action] > RANK[state.level]:
            decide(context, action, finding, shadow)


def withdraw_warnings(context: Context, proposals: Sequence[Proposal]) -> None:
    """End each warning that no hit and no proposal supports any more."""
    for state, shadow in context.session.ladders():
        has_hits = state.hits and state.strategy not in CLEARED_BY_ANY_EVENT
        if state.level == "warn" and not has_hits and all(p.shadow != shadow for p in proposals):
            reset(context, shadow, "Recovered: the session is making progress again")


def reset(context: Context, shadow: bool, reason: str) -> None:
    """Go back to `continue`, with no hits."""
    state = context.session.standing(shadow)
    if state.level != "continue":
        decide(context, "continue", Finding(state.strategy, 1.0, reason, "Carry on."), shadow)
    state.hits = state.turn_hits = state.calls_after_stop = 0


def count_call_after_stop(context: Context, ladder: Ladder) -> None:
    """If the session is stopped, count this call, turn or iteration. Too many escalate."""
    for state, shadow in context.session.ladders():
        if state.level == "stop" and not state.succeeded:
            state.calls_after_stop += 1
            if state.calls_after_stop >= ladder.escalate - ladder.stop:
                decide(context, "escalate", _still_running(context, state), shadow)


def _still_running(context: Context, state: LadderState) -> Finding:
    session, count = context.session, state.calls_after_stop
    cause = LABELS.get(state.strategy, _UNKNOWN_RULE).cause
    steps = "tool calls or iterations" if session.meter.checkpoints else "tool calls"
    calls = session.window[-count:]
    if isinstance(context.event, ModelTurn):
        steps, calls = "steps", []
    if count == 1:
        steps = steps.replace("calls", "call").removesuffix("s")
    return Finding(
        state.strategy,
        1.0,
        f"Still running after a stop {cause}: {count} more {steps} since then",
        "This run has been stopped. Make no more tool calls.",
        calls,
    )


def _hits_after(hits: int, window: Window, fired: bool, settings: Rules) -> int:
    """The count after the last call of the window, on which a loop rule has or has not fired."""
    call, ladder = window[-1], settings.ladder
    if len(window) == 1 or not (fired or settings.progress.enabled):
        return 0
    if fired and call.weight == WARN_ONLY:
        return max(hits, min(hits + 1, ladder.stop - 2))
    if fired:
        skips_the_warning = hits < ladder.warn and hits + 2 >= ladder.stop
        return hits + (2 if call.weight == "double" and not skips_the_warning else 1)
    if call.gain == "progress":
        poll_was_answered = call.key == window[-2].key is not None
        return 0 if poll_was_answered else max(hits - ladder.forgive, 0)
    return hits


def _most_hits_under_holds(context: Context, ladder: Ladder, calls: Window) -> int:
    """A hold prevents a loop stop by keeping the hits below `ladder.stop`."""
    holds, at = context.holds, context.at
    if holds and holds.until:
        if holds.outage_behind(calls, at):
            return min(ladder.warn, ladder.stop - 1)
        capped = holds.active("cap", at) and context.event.session_id not in holds.permits
        if capped or holds.active("pause", at):
            return ladder.stop - 1
    return ladder.stop

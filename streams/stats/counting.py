"""What each call, model turn, cost and decision adds to a session's and a minute's totals."""

import logging

from ...detectors.classify.facts import CallFacts
from ...detectors.patterns import PatternTracker
from ...detectors.patterns.steps import Step
from ...detectors.result import EventResult
from ...detectors.rules import LOOP_STRATEGIES
from ...schemas.budgets import scope_named
from ...schemas.events import PROXY_LABEL, Event, Labels, ModelTurn, ToolCall
from .figures import Figures, row_of
from .reports import MAX_LABEL_NAMES, MAX_LABEL_VALUES, MAX_MODELS, Cell, Minute, Slot
from .session import SessionStats
from .summaries import DecisionSummary, SessionSummary

log = logging.getLogger(__name__)


def count_patterns(calls: list[tuple[PatternTracker, CallFacts, int, Cell]]) -> None:
    """An error here is only logged, or the call would crash every worker that took it over."""
    steps: list[tuple[PatternTracker, Step, Cell]] = []
    for tracker, call, seq, cell in calls:
        try:
            steps.append((tracker, tracker.step_for(call, seq), cell))
        except Exception:
            log.exception("Cannot describe a call", extra={"session_id": call.event.session_id})
    for tracker, step, cell in steps:
        try:
            for found in tracker.observe_step(step):
                _count(cell.patterns, found.pattern)
        except Exception:
            log.exception("Cannot look for patterns", extra={"tool": step.tool})


def count_call(summary: SessionSummary, call: CallFacts, cell: Cell, slot: Slot) -> None:
    summary.calls += 1
    summary.calls_since_stop += 1
    cell.calls += 1
    slot.calls += 1
    if call.failure:
        summary.errors += 1
        cell.errors += 1
        slot.errors += 1
    if call.args is None:
        cell.no_args += 1


def count_turn(summary: SessionSummary, cell: Cell, slot: Slot) -> None:
    summary.turns += 1
    summary.calls_since_stop += 1
    cell.turns += 1
    slot.turns += 1


def count_spend(summary: SessionSummary, result: EventResult, cell: Cell, slot: Slot) -> None:
    summary.cost_usd += result.cost_usd
    cell.cost_usd += result.cost_usd
    slot.cost_usd += result.cost_usd
    if cell.tokens + summary.tokens + result.tokens < 2**62:  # more could not be stored
        summary.tokens += result.tokens
        cell.tokens += result.tokens


def count_model_and_labels(
    minute: Minute, event: Event, result: EventResult, labels: Labels | None
) -> None:
    """`labels` are those of the event's run."""
    spent = Figures(result.cost_usd, result.tokens)
    if type(event) is ModelTurn and event.model:
        row_of(minute.models, event.model, MAX_MODELS).add(spent)
    for name, value in labels.items() if labels else ():
        if name != PROXY_LABEL and (name in minute.labels or len(minute.labels) < MAX_LABEL_NAMES):
            values = minute.labels.setdefault(name, {})
            row_of(values, scope_named(value), MAX_LABEL_VALUES).add(spent)


def count_decisions(
    stats: SessionStats, event: Event, result: EventResult, at: float, cell: Cell, slot: Slot
) -> None:
    # Otherwise a `continue` is due to a person, or to a new run.
    by_the_agent = isinstance(event, ToolCall | ModelTurn) and not result.follows_a_run
    for decision in result.decisions:
        action, strategy, mode = decision.action, decision.strategy, "shadow " * decision.shadow
        _count(cell.decisions, f"{mode}{action} {strategy}")
        if action == "continue" and by_the_agent and strategy in LOOP_STRATEGIES:
            _count(cell.recoveries, mode + strategy)
        if not decision.shadow:
            slot.warnings += action == "warn"
            if decision.is_kill and not stats.summary.killed:  # its escalation is the same kill
                cell.kills += 1
                slot.kills += 1
        stats.add_decision(DecisionSummary.of(decision, at, stats.summary.offset))


def _count(counts: dict[str, int], name: str) -> None:
    counts[name] = counts.get(name, 0) + 1

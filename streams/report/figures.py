"""The report's figures. As JSON they are public: add fields, and rename none."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Literal, Self, get_args

from msgspec import Struct

from ...detectors.rules import LOOP_STRATEGIES
from ..fleet.breakdown import Breakdown
from ..fleet.model import Fleet
from ..fleet.savings import Savings, savings
from ..fleet.stops import Confirmation, StopRecord
from ..fleet.totals import HISTORY_SECONDS, HOUR, range_start
from ..stats.figures import Table, ranked
from ..stats.reports import Cell


class Share(Struct):
    name: str
    cost_usd: float
    tokens: int


class AgentShare(Share):
    calls: int
    turns: int
    stops: int


class Spent(Struct):
    cost_usd: float
    tokens: int
    calls: int
    turns: int
    by_agent: list[AgentShare]
    by_model: list[Share]
    by_label: dict[str, list[Share]]  # by the label's name; a share is named by its value


class StopCounts(Struct):
    enforced: int
    shadow: int
    right: int
    wrong: int
    unreviewed: int

    @classmethod
    def of(cls, stops: Sequence[StopRecord]) -> Self:
        shadow = sum(stop.decision.shadow for stop in stops)
        verdicts = Counter(stop.review and stop.review.verdict for stop in stops)
        return cls(
            len(stops) - shadow, shadow, verdicts["right"], verdicts["wrong"], verdicts[None]
        )


class Stops(StopCounts):
    confirmations: dict[str, int] = {}  # what became of the enforced ones
    by_rule: dict[str, StopCounts] = {}


class WarningCounts(Struct):
    """Of loop rules. After a recovery the run made progress again, and was not stopped."""

    warned: int
    recovered: int
    shadow_warned: int  # no model saw these
    shadow_recovered: int

    @classmethod
    def of(cls, total: Cell, strategies: Sequence[str]) -> Self:
        def summed(counts: dict[str, int], prefix: str) -> int:
            return sum(counts.get(prefix + strategy, 0) for strategy in strategies)

        return cls(
            warned=summed(total.decisions, "warn "),
            recovered=summed(total.recoveries, ""),
            shadow_warned=summed(total.decisions, "shadow warn "),
            shadow_recovered=summed(total.recoveries, "shadow "),
        )


class Warnings(WarningCounts):
    by_rule: dict[str, WarningCounts] = {}


class FleetReport(Struct):
    v: Literal[1]
    prefix: str
    since: float
    until: float
    notes: list[str]  # why the figures may be incomplete
    spend: Spent
    stops: Stops
    warnings: Warnings
    savings: Savings


def report(
    fleet: Fleet, prefix: str, since: float, now: float, assumed_steps: int | None = None
) -> FleetReport:
    """It begins with the minute or the hour that `since` falls in."""
    first = range_start(max(since, now - HISTORY_SECONDS), now)
    summed, stops = Breakdown.of_parts(fleet.totals.parts_since(first)), fleet.stops.since(first)
    return FleetReport(
        v=1,
        prefix=prefix,
        since=first,
        until=now,
        notes=_notes(fleet, now - since, first),
        spend=_spent(summed),
        stops=_stops(stops),
        warnings=_warnings(summed.total),
        savings=savings(stops, now, assumed_steps),
    )


def moment(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(at))


def _notes(fleet: Fleet, span: float, first: int) -> list[str]:
    notes = ["History is kept for 30 days, so this covers no more."] * (span > HISTORY_SECONDS + 60)
    if (kept := fleet.totals.first_start()) is None:
        notes.append("No worker has reported any event.")
    elif kept >= first + HOUR:
        notes.append(f"There are no totals from before {moment(kept)}.")
    if (lost := fleet.reports_lost_before) > first:
        notes.append(
            f"Some of the workers' reports from before {moment(lost)} were deleted before the "
            "fleet app had read them, so these figures are too low."
        )
    if (dropped := fleet.stops.dropped_before) > first:
        notes.append(
            f"Stops from before {moment(dropped)} were dropped for lack of room. They are missing "
            "from the stops, reviews and savings, but not from the table of agents."
        )
    return notes


def _spent(summed: Breakdown) -> Spent:
    total = summed.total
    agents = [
        AgentShare(name, each.cost_usd, each.tokens, each.calls, each.turns, each.kills)
        for name, each in ranked(summed.agents)
    ]
    labels = {name: _shares(values) for name, values in sorted(summed.labels.items())}
    own = total.cost_usd, total.tokens, total.calls, total.turns
    return Spent(*own, agents, _shares(summed.models_and_rest), labels)


def _shares(table: Table) -> list[Share]:
    return [Share(name, each.cost_usd, each.tokens) for name, each in ranked(table)]


def _stops(stops: Sequence[StopRecord]) -> Stops:
    counts, confirmations = Stops.of(stops), Counter(stop.confirmation for stop in stops)
    counts.confirmations = {name: confirmations[name] for name in get_args(Confirmation)}
    for strategy, _ in Counter(stop.decision.strategy for stop in stops).most_common():
        own = [stop for stop in stops if stop.decision.strategy == strategy]
        counts.by_rule[strategy] = StopCounts.of(own)
    return counts


def _warnings(total: Cell) -> Warnings:
    counts = Warnings.of(total, sorted(LOOP_STRATEGIES))
    by_rule = {
        strategy: WarningCounts.of(total, [strategy]) for strategy in sorted(LOOP_STRATEGIES)
    }
    for strategy, own in sorted(by_rule.items(), key=lambda each: -each[1].warned):
        if own != WarningCounts(0, 0, 0, 0):
            counts.by_rule[strategy] = own
    return counts

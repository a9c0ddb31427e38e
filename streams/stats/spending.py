"""What one events partition has spent under the policy's budgets, and what they cannot see.

It is saved with the partition's other statistics, so after a crash no event counts twice. The
reports carry the budgets themselves too: the fleet app needs no policy of its own.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec

from ...client.pricing import unpriced_model
from ...detectors.result import EventResult
from ...detectors.rules.shared_budget import is_shadow
from ...schemas.budgets import MAX_SCOPES, name_of
from ...schemas.events import Event, Hold
from ...schemas.policy import Policy
from .gaps import Gaps
from .reports import NOTES_KEY, NOTES_SECONDS, UNNAMED, Gap, Notes, ReadPosition, Spend, StatsReport

_SPENDS_PER_REPORT = 1000
_REPEAT_SECONDS = 60.0  # for a fleet app that was away for longer than reports are kept


class Spending:
    def __init__(self, partition: int, saved: Iterable[Spend], gaps: Gaps) -> None:
        self.gaps = gaps
        self._position = ReadPosition(partition)
        # By the budget's id and the end of the period, and then by scope.
        self._periods = defaultdict[tuple[str, float], dict[str, Spend]](dict)
        for spend in saved:
            self._periods[spend.budget, spend.until][spend.value] = spend
        self._changed: dict[tuple[str, str], Spend] = {}
        self._noted, self._noted_at, self._repeated_at = Notes(), 0.0, 0.0

    def observe(self, policy: Policy, event: Event, result: EventResult, at: float) -> list[Gap]:
        """Count an event that has just been processed, and return the gaps that it shows."""
        if (session := result.session) is None or not result.accepted:
            return []
        agent, meter = event.agent or session.agent, session.meter
        source = agent or UNNAMED
        gaps = [Gap("unfed_bound", source, bound) for bound in result.unfed]
        if model := unpriced_model(event):
            gaps.append(Gap("no_price", model))
        unfed = meter.feeds_checked and not (meter.has_cost or meter.usage.cost_usd)
        for budget_id, budget in policy.budgets.items() if result.cost_usd or unfed else ():
            if (scope := budget.scope_of(agent, session.labels)) is None:
                if result.cost_usd and budget.covers(agent):
                    gaps.append(Gap("no_label", source, name_of(budget_id)))
            elif unfed:
                gaps.append(Gap("unfed_budget", source, name_of(budget_id)))
            elif spend := self._spend(budget_id, scope, budget.period_end(at), at):
                spend.cost_usd += result.cost_usd
                spend.enforced = spend.enforced or not is_shadow(policy, budget, agent)
        for gap in gaps:
            self.gaps.add(gap, at)
        return gaps

    def extend(self, hold: Hold, at: float) -> None:
        """Every partition reports an extension. Its id keeps it from counting twice."""
        if (scope := hold.scope) and (
            spend := self._spend(scope.budget, scope.value, scope.until, at)
        ):
            spend.extensions[hold.id or f"{hold.ts} {hold.usd}"] = hold.usd

    def _spend(self, budget_id: str, scope: str, until: float, at: float) -> Spend | None:
        """The record to change, unless the budget has too many. The fleet app then says so."""
        if (budget_id, until) not in self._periods:
            for past in [period for period in self._periods if period[1] <= at]:
                del self._periods[past]
        scopes = self._periods[budget_id, until]
        if scope not in scopes:
            if len(scopes) >= MAX_SCOPES:
                return None
            scopes[scope] = Spend(budget_id, scope, until)
        self._changed[budget_id, scope] = scopes[scope]
        return scopes[scope]

    def spends(self) -> list[Spend]:
        return [spend for scopes in self._periods.values() for spend in scopes.values()]

    def reports(self, policy: Policy, now: float) -> Iterator[tuple[bytes | None, bytes]]:
        """The keys and values to write to the totals topic now."""
        notes = Notes(policy.budgets, self.gaps.since(now))
        is_due = (notes.budgets or notes.gaps) and now - self._noted_at >= NOTES_SECONDS
        if is_due or _subjects(notes) != _subjects(self._noted):
            self._noted, self._noted_at = notes, now
            yield NOTES_KEY, msgspec.msgpack.encode(StatsReport(1, self._position, notes=notes))
        spends, self._changed = [*self._changed.values()], {}
        if now - self._repeated_at >= _REPEAT_SECONDS:
            spends, self._repeated_at = [each for each in self.spends() if each.until > now], now
        for start in range(0, len(spends), _SPENDS_PER_REPORT):
            some = spends[start : start + _SPENDS_PER_REPORT]
            yield None, msgspec.msgpack.encode(StatsReport(1, self._position, spends=some))


def _subjects(notes: Notes) -> object:
    return notes.budgets, {gap for gap, _ in notes.gaps}

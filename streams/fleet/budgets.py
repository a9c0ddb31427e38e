"""Adds up each scope's spend over the partitions, and holds the scopes that are near their caps.

A hold lasts to the end of its period and needs no renewal: spend does not fall, so a scope that is
over its cap stays stopped even if the fleet app dies.
"""

import heapq
import logging
import shlex
from collections import defaultdict
from dataclasses import dataclass, field

from xxhash import xxh3_64_intdigest

from ...detectors.rules.bounds import ROUNDING
from ...detectors.rules.shared_budget import STRATEGY
from ...schemas.budgets import MAX_SCOPES, SharedBudget, dollars, name_of, time_of_day
from ...schemas.decisions import Action
from ...schemas.events import MAX_USD, WHOLE_FLEET, BudgetScope, Hold
from ...schemas.text import printable
from ..stats.reports import BudgetState, ScopeState, Spend
from .incidents import BudgetMark, Incidents

log = logging.getLogger(__name__)

_SHOWN = 50  # scopes of one budget
_RECENT = 10  # extensions, and scopes that have had one


@dataclass(slots=True)
class _Scope:
    parts: dict[int, Spend] = field(default_factory=dict[int, Spend])  # by partition
    extensions: dict[str, float] = field(default_factory=dict[str, float])
    spent: float = 0.0
    sent: tuple[Action, float] | None = None  # the level and the cap of this process's last hold

    def cap(self, budget: SharedBudget) -> float:
        return min(budget.max_cost_usd + sum(self.extensions.values()), MAX_USD)

    def level(self, budget: SharedBudget) -> Action:
        cap = self.cap(budget) * ROUNDING
        if self.spent >= cap:
            return "stop"
        return "warn" if self.spent >= cap * budget.warn_at else "continue"


class Budgets:
    def __init__(self, incidents: Incidents) -> None:
        self._incidents = incidents
        self._settings: dict[str, SharedBudget] = {}
        # By the budget's id and the end of the period, and then by scope.
        self._periods = defaultdict[tuple[str, float], dict[str, _Scope]](dict)
        self._changed: set[BudgetScope] = set()
        self._extended: list[BudgetScope] = []
        self._states: list[BudgetState] | None = None  # until something changes

    def fold(self, partition: int, spend: Spend) -> bool:
        """Keep a partition's spend, unless a later version of it is already here."""
        scopes = self._periods[spend.budget, spend.until]
        if spend.value not in scopes:
            if len(scopes) >= MAX_SCOPES:
                return False
            scopes[spend.value] = _Scope()
            if len(scopes) == MAX_SCOPES:
                details = {"budget": name_of(spend.budget), "limit": MAX_SCOPES}
                log.error("A budget is full, and caps no further values this period", extra=details)
        scope, key = scopes[spend.value], BudgetScope(spend.budget, spend.value, spend.until)
        old = scope.parts.get(partition)
        if old is not None and _growth(old) >= _growth(spend):
            return False
        scope.parts[partition] = spend
        scope.spent = sum(part.cost_usd for part in scope.parts.values())
        if spend.extensions.keys() - scope.extensions.keys():
            scope.extensions |= spend.extensions
            self._extended = [*self._extended[1 - _RECENT :], key]
        self._changed.add(key)
        self._states = None
        return True

    def step(self, now: float, settings: dict[str, SharedBudget], paused: bool) -> list[Hold]:
        """Announce the caps that have been reached, and return the holds for every partition."""
        self._forget_past_periods(now)
        if settings != self._settings:
            self._settings, self._states = settings, None
            self._changed = {
                BudgetScope(budget_id, value, until)
                for (budget_id, until), scopes in self._periods.items()
                for value in scopes
            }
        changed, self._changed = self._changed, set()
        current = (key for key in changed if key.until > now and key.budget in settings)
        return [hold for key in current if (hold := self._judge(key, now, paused))]

    def states(self, now: float) -> list[BudgetState]:
        if self._states is None or any(state.until <= now for state in self._states):
            self._states = [self._state(budget_id, now) for budget_id in sorted(self._settings)]
        return self._states

    def _forget_past_periods(self, now: float) -> None:
        if past := [period for period in self._periods if period[1] <= now]:
            for period in past:
                del self._periods[period]
            marks = self._incidents.budgets
            self._incidents.budgets = {key: mark for key, mark in marks.items() if mark.until > now}

    def _judge(self, key: BudgetScope, now: float, paused: bool) -> Hold | None:
        budget, scope = self._settings[key.budget], self._periods[key.budget, key.until][key.value]
        level, cap = scope.level(budget), scope.cap(budget)
        digest = xxh3_64_intdigest(f"{key.budget} {key.until:.0f} {key.value}".encode())
        if level == "continue" and digest not in self._incidents.budgets:
            return None
        mark = self._incidents.budgets.setdefault(digest, BudgetMark(key.until))
        if level == "stop":
            self._alert_once(key, scope, mark, now, paused)
        if scope.sent == (level, cap):
            return None
        scope.sent = level, cap
        details = {"budget": name_of(key.budget), "scope": printable(key.value), "action": level}
        log.info("Wrote a budget's hold", extra=details | {"cap_usd": cap})
        if level == "continue":
            return Hold(session_id=WHOLE_FLEET, kind="budget", scope=key, active=False)
        level = "warn" if level == "warn" else "stop"
        return Hold(session_id=WHOLE_FLEET, kind="budget", scope=key, level=level, usd=cap)

    def _alert_once(
        self, key: BudgetScope, scope: _Scope, mark: BudgetMark, now: float, paused: bool
    ) -> None:
        """An alert in shadow mode reaches nobody, so it does not stand for a real one."""
        budget, name = self._settings[key.budget], name_of(key.budget)
        shadow = budget.shadow or not any(part.enforced for part in scope.parts.values())
        if mark.alerted or (shadow and mark.alerted_in_shadow):
            return
        mark.alerted, mark.alerted_in_shadow = not shadow, shadow
        spent = f"{dollars(scope.spent)} of its {dollars(scope.cap(budget))} for the {budget.per}"
        end = time_of_day(key.until)
        effect = "only warned while enforcement is paused" if paused else f"stopped until {end}"
        words = shlex.join([name, printable(key.value)] if key.value else [name])
        self._incidents.announce(
            "escalate",
            STRATEGY,
            f"Budget {name} reached: {budget.describe(key.value)} has spent {spent}",
            f"Its sessions are {effect}. To allow more: loopwarden budget extend {words} --usd N",
            since=float(key.until),
            now=now,
            settings=budget,
            subject=f"{key.budget} {shadow} {key.value}",
            agent=None if budget.label else key.value or None,
            labels={budget.label: key.value} if budget.label else None,
            shadow=shadow,
        )

    def _state(self, budget_id: str, now: float) -> BudgetState:
        budget = self._settings[budget_id]
        until = budget.period_end(now)
        scopes = self._periods.get((budget_id, until), {})
        values = heapq.nlargest(_SHOWN, scopes, lambda v: scopes[v].spent / scopes[v].cap(budget))
        values += [k.value for k in self._extended if (k.budget, k.until) == (budget_id, until)]
        shown = tuple(
            ScopeState(
                value,
                round(scope.spent, 9),
                scope.cap(budget),
                scope.level(budget),
                (*scope.extensions,)[-_RECENT:],
            )
            for value, scope in {value: scopes[value] for value in values}.items()
        )
        full = len(scopes) >= MAX_SCOPES
        return BudgetState(budget_id, name_of(budget_id), budget, until, len(scopes), full, shown)


def _growth(spend: Spend) -> tuple[float, int, bool]:
    return spend.cost_usd, len(spend.extensions), spend.enforced

"""The fleet-wide holds in force on one partition of the log."""

from typing import Literal, Self

import msgspec
from msgspec import Struct

from ...schemas.budgets import MAX_SCOPES
from ...schemas.events import BudgetScope, Hold
from .stored import unpack
from .window import TOOL_CHARS, Window, recent_without_progress

_FOREVER = float("inf")
_MAX_HOLDS = 1000


class BudgetHold(Struct, array_like=True, frozen=True, gc=False):
    """A scope of a budget across sessions is near its cap, or has reached it."""

    level: Literal["warn", "stop"]
    cap_usd: float
    until: float


class Holds(Struct, array_like=True):
    """When each hold lapses, by the log's time."""

    version: Literal[1] = 1
    until: dict[str, float] = {}  # "pause", "cap", "outage TOOL" or "failures TOOL"
    permits: tuple[str, ...] = ()  # the sessions that the cap lets be stopped
    budgets: dict[str, dict[str, BudgetHold]] = {}  # by the budget's id, then by scope

    def apply(self, hold: Hold, at: float | None = None) -> None:
        now = (hold.ts if at is None else at) or 0.0
        if self.budgets:
            self._drop_past_periods(now)
        if hold.scope is not None:
            if hold.kind == "budget":  # an extension is for the fleet app to answer
                self._apply_to_budget(hold, hold.scope, now)
            return
        if hold.tool is None:
            name, names = hold.kind, (hold.kind,)
        else:
            any_call, failures = names = _outage_names(hold.tool[:TOOL_CHARS])
            name = failures if hold.failures_only else any_call
        self.until = {held: t for held, t in self.until.items() if t > now and held not in names}
        if hold.kind == "cap":
            self.permits = hold.permits
        if hold.active and (hold.tool is None or len(self.until) < _MAX_HOLDS):
            self.until[name] = now + (hold.seconds or _FOREVER)

    def _drop_past_periods(self, now: float) -> None:
        """All holds of one budget are of one period, so the first speaks for the rest."""
        self.budgets = {
            budget: scopes
            for budget, scopes in self.budgets.items()
            if scopes and next(iter(scopes.values())).until > now
        }

    def _apply_to_budget(self, hold: Hold, scope: BudgetScope, now: float) -> None:
        if scope.until <= now:
            return  # it was delayed, and says nothing about the period that has begun since
        scopes = self.budgets.setdefault(scope.budget, {})
        scopes.pop(scope.value, None)
        if hold.active and len(scopes) < MAX_SCOPES:
            scopes[scope.value] = BudgetHold(hold.level, hold.usd, scope.until)

    def active(self, name: str, at: float | None) -> bool:
        return self.until.get(name, 0.0) > (at or 0.0)

    def outage_behind(self, window: Window, at: float | None) -> bool:
        """Whether a recent call that made no progress went to a tool that is down."""
        for call in recent_without_progress(window):
            any_call, failures = _outage_names(call.tool)
            if self.active(any_call, at) or (call.failed and self.active(failures, at)):
                return True
        return False

    def dump(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @classmethod
    def load(cls, data: bytes) -> Self:
        return unpack(data, cls)


def _outage_names(tool: str) -> tuple[str, str]:
    """Of the hold on all loops that use the tool, and of that on its failed calls alone."""
    return f"outage {tool}", f"failures {tool}"

"""Budgets: what a session has used, against what it may use.

A session declares bounds in `session_start`, the policy fills in the rest, and `resume` extends
them. The runner uses the functions below the rule too.
"""

from collections.abc import Sequence
from typing import Annotated

from msgspec.structs import astuple

from ...schemas.bounds import Bounds, Limit, Quantity
from ...schemas.decisions import Action
from ...schemas.rules import Share, doc
from ..state.meter import Usage
from ..state.session import Session
from .base import LimitRule
from .findings import Finding, Proposal, StrategyLabel

# In the order of the fields of Bounds and of Usage.
_KINDS = (
    ("bound_iterations", "Iteration", "{:,.0f}"),
    ("bound_time", "Time", "{:,.1f} s"),
    ("bound_cost", "Cost", "${:,.6g}"),
    ("bound_tokens", "Token", "{:,.0f}"),
)
ROUNDING = 1 - 1e-9  # ten costs of 0.1 add up to just under 1
_UNDECLARED = Finding(
    "bound_required",
    1.0,
    "No bound declared: the policy requires one in `session_start`",
    "This run may not start without a declared limit on iterations, time, cost or tokens.",
)


class Budget(LimitRule, frozen=True):
    """Bounds for sessions that do not declare their own."""

    name = "bounds"
    labels = {
        "bound_iterations": StrategyLabel("Iteration budget", "at its iteration bound"),
        "bound_time": StrategyLabel("Time budget", "at its time bound"),
        "bound_cost": StrategyLabel("Cost budget", "at its cost bound"),
        "bound_tokens": StrategyLabel("Token budget", "at its token bound"),
        "bound_required": StrategyLabel("No bound declared", "for declaring no bound"),
    }

    max_iterations: Annotated[Limit | None, doc("Checkpoints, or calls without them")] = None
    max_seconds: Annotated[Quantity | None, doc("Seconds since the first event")] = None
    max_cost_usd: Annotated[Quantity | None, doc("Dollars, descendants included")] = None
    max_tokens: Annotated[Limit | None, doc("Tokens, descendants included")] = None
    warn_at: Annotated[Share, doc("The share of a bound that brings a warning")] = 0.8
    required: Annotated[bool, doc("Stop a session that declares no bound")] = False

    def check(self, session: Session, tick: float | None) -> Sequence[Proposal]:
        if not session.declared and session.granted is None:
            if self.required:
                return [Proposal("stop", _UNDECLARED, self.shadow)]
            if not (
                self.max_iterations or self.max_seconds or self.max_cost_usd or self.max_tokens
            ):
                return ()
        bounds, usage = self._in_force(session), session.usage
        if finding := reached(bounds, usage):
            return [Proposal("stop", finding, self.shadow)]
        if finding := reached(bounds, usage, self.warn_at):
            return [Proposal("warn", finding, self.shadow)]
        return ()

    def deadlines(self, session: Session) -> Sequence[tuple[float, Action]]:
        if not (session.declared or session.granted or self.max_seconds):
            return ()
        limit, zero = self._in_force(session).max_seconds, session.meter.zero_at
        if not limit or zero is None:
            return ()
        return [(zero + limit * self.warn_at, "warn"), (zero + limit, "stop")]

    def unfed(self, session: Session) -> tuple[str, ...]:
        """The bounds in force that cannot be reached, since no event has given what they count."""
        may_have_one = session.declared or session.granted or self.max_cost_usd or self.max_tokens
        if not (self.enabled and may_have_one):
            return ()
        bounds, usage = self._in_force(session), session.usage
        unfed = {
            "max_cost_usd": bounds.max_cost_usd and not (usage.cost_usd or session.meter.has_cost),
            "max_tokens": bounds.max_tokens and not usage.tokens,
        }
        return tuple(name for name, is_unfed in unfed.items() if is_unfed)

    def extend(self, session: Session, allowance: Bounds) -> None:
        """Grant `allowance` from now on. A used-up bound that it leaves out is granted again."""
        bounds, usage = self._in_force(session), session.usage
        again = exhausted(bounds, usage, inherited(self._initial(session), bounds))
        if (allowance := inherited(allowance, again)) or self.required:
            session.granted = extended(session.granted or Bounds(), usage, allowance)

    def _initial(self, session: Session) -> Bounds:
        """The session's bounds before any `resume`."""
        own = Bounds(self.max_iterations, self.max_seconds, self.max_cost_usd, self.max_tokens)
        return inherited(session.declared or Bounds(), own)

    def _in_force(self, session: Session) -> Bounds:
        return inherited(session.granted or Bounds(), self._initial(session))


def reached(bounds: Bounds, usage: Usage, share: float = 1.0) -> Finding | None:
    """The first bound of which `share` is used up.

    >>> reached(Bounds(max_cost_usd=2), Usage(cost_usd=2.5)).reason
    'Cost bound reached: $2.5 of $2'
    """
    for (strategy, name, form), limit, used in zip(
        _KINDS, astuple(bounds), astuple(usage), strict=False
    ):
        if limit is not None and used >= limit * share * ROUNDING:
            spent = f"{form.format(used)} of {form.format(limit)}"
            return Finding(
                strategy,
                1.0,
                f"{name} bound {'reached' if share == 1 else 'is near'}: {spent}",
                f"You have used {spent} of your {name.lower()} budget. "
                "Finish what matters most, and say what is done and what is left.",
            )
    return None


def extended(bounds: Bounds, usage: Usage, allowance: Bounds) -> Bounds:
    """Bounds that allow `allowance` more than has been used. Those it leaves out stay.

    >>> extended(Bounds(max_iterations=5), Usage(iterations=5), Bounds(max_iterations=3))
    Bounds(max_iterations=8, max_seconds=None, max_cost_usd=None, max_tokens=None)
    """
    rows = zip(astuple(bounds), astuple(usage), astuple(allowance), strict=False)
    return Bounds(*(limit if more is None else used + more for limit, used, more in rows))


def inherited(declared: Bounds, fallback: Bounds) -> Bounds:
    """The declared bounds, and the fallback's for each kind that is not declared."""
    pairs = zip(astuple(declared), astuple(fallback), strict=True)
    return Bounds(*(other if own is None else own for own, other in pairs))


def exhausted(bounds: Bounds, usage: Usage, sizes: Bounds) -> Bounds:
    """Of `sizes`, those whose bound has been reached: the allowance for one more stage."""
    rows = zip(astuple(bounds), astuple(usage), astuple(sizes), strict=False)
    return Bounds(
        *(size if limit and used >= limit * ROUNDING else None for limit, used, size in rows)
    )

"""Budgets: what a loop has used, against what it may use. The stream and the runner share this."""

from msgspec import Struct
from msgspec.structs import astuple

from ..schemas.bounds import Bounds
from .findings import Finding

# In the order of the fields of Bounds and of Usage.
_KINDS = (
    ("bound_iterations", "Iteration", "{:,.0f}"),
    ("bound_time", "Time", "{:,.1f} s"),
    ("bound_cost", "Cost", "${:,.6g}"),
    ("bound_tokens", "Token", "{:,.0f}"),
)
_ROUNDING = 1 - 1e-9  # ten costs of 0.1 add up to just under 1

UNDECLARED = Finding(
    "bound_required",
    1.0,
    "No bound declared: the policy requires one in `session_start`",
    "This run may not start without a declared limit on iterations, time, cost or tokens.",
)
CONTRACT_MET = Finding(
    "contract_met",
    1.0,
    "The contract is met",
    "The goal has been reached. Finish now.",
)


class Usage(Struct, array_like=True, gc=False):
    """What a loop has used so far."""

    iterations: int = 0
    seconds: float = 0.0
    cost_usd: float = 0.0
    tokens: int = 0
    calls: int = 0


def reached(bounds: Bounds, usage: Usage, share: float = 1.0) -> Finding | None:
    """The first bound of which `share` is used up.

    >>> reached(Bounds(max_cost_usd=2), Usage(cost_usd=2.5)).reason
    'Cost bound reached: $2.5 of $2'
    """
    for (strategy, name, form), limit, used in zip(
        _KINDS, astuple(bounds), astuple(usage), strict=False
    ):
        if limit is not None and used >= limit * share * _ROUNDING:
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
        *(size if limit and used >= limit * _ROUNDING else None for limit, used, size in rows)
    )

"""A policy's caps on what many sessions may spend together. `docs/budgets.md` has the rules."""

import time
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from msgspec import Meta
from xxhash import xxh3_64_hexdigest, xxh32_hexdigest

from .bounds import Quantity
from .events import Labels, LabelValue, Name
from .rules import Section, Share, doc
from .text import printable

MAX_BUDGETS = 8  # in one policy
MAX_SCOPES = 5000  # of one budget, in one period
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$"
_SCOPE_BYTES = 64
_SECONDS = {"hour": 3600, "day": 86_400}


class SharedBudget(Section, frozen=True, kw_only=True):
    """A cap for each value of `label`, else for each matching agent, else for all sessions."""

    max_cost_usd: Annotated[Quantity, doc("Dollars that one scope may spend in one period")]
    per: Annotated[Literal["hour", "day"], doc("The period: an hour or a day of UTC")]
    label: (
        Annotated[str, Meta(min_length=1, max_length=64), doc("Each of its values has a cap")]
        | None
    ) = None
    agent: Annotated[Name, doc("Only these agents count; may hold `*` and `?`")] | None = None
    warn_at: Annotated[Share, doc("The share of the cap that brings a warning")] = 0.8
    shadow: Annotated[bool, doc("Send its decisions to the shadow topic only")] = False

    @property
    def scope_kind(self) -> str | None:
        """What it has a cap for each of: its label, or "agent". None for one cap over all."""
        return self.label or (self.agent and "agent")

    def id(self, name: str) -> str:
        """What spend is counted under. It outlasts a new cap, but not a new period or label."""
        counted = repr((self.per, self.label or self.agent is None))
        return f"{name}:{xxh32_hexdigest(counted.encode())}"

    def covers(self, agent: str | None) -> bool:
        if self.agent is None or agent is None:
            return self.agent is None
        return agent == self.agent or fnmatchcase(agent, self.agent)

    def scope_of(self, agent: str | None, labels: Labels | None) -> str | None:
        """Which of its caps a session is under, if any. The one cap for all sessions is "".

        >>> budget = SharedBudget(max_cost_usd=5, per="day", label="tenant")
        >>> budget.scope_of("coder", {"tenant": 42}), budget.scope_of("coder", {"team": "red"})
        ('42', None)
        """
        if not self.covers(agent):
            return None
        if self.label is None:
            return "" if self.agent is None else scope_named(agent or "")
        return scope_named(labels.get(self.label, "")) or None if labels else None

    def period_end(self, at: float) -> int:
        seconds = _SECONDS[self.per]
        return (int(at) // seconds + 1) * seconds

    def describe(self, scope: str) -> str:
        """Whose spend a scope is, for a person."""
        return printable(f"{self.scope_kind} {scope}") if self.scope_kind else "the fleet"


def name_of(budget_id: str) -> str:
    """The name of the budget's table in the policy."""
    return budget_id.rpartition(":")[0]


def scope_named(value: LabelValue) -> str:
    """A label's value as text, so that 42 and "42" share a cap. A long one ends in its hash.

    >>> [scope_named(value) for value in ("acme", 42.0, 0.5, True)]
    ['acme', '42', '0.5', 'true']
    """
    if not isinstance(value, str):
        value = str(value).lower().removesuffix(".0")
    if len(whole := value.encode()) <= _SCOPE_BYTES:
        return value
    return f"{whole[: _SCOPE_BYTES - 17].decode(errors='ignore')}~{xxh3_64_hexdigest(whole)}"


def time_of_day(at: float) -> str:
    return time.strftime("%H:%M UTC", time.gmtime(at))


def dollars(amount: float) -> str:
    """
    >>> dollars(1250), dollars(0.1 + 0.2), dollars(0.00042)
    ('$1,250.00', '$0.30', '$0.00042')
    """
    return f"${amount:.2g}" if 0 < amount < 0.01 else f"${amount:,.2f}"

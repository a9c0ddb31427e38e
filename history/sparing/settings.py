"""Which settings bring each kind of stop, and a change to them as a table, as TOML and in words."""

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import tomli_w

from ...detectors.rules import RULES
from ...detectors.rules.base import LoopRule, TurnRule
from ...schemas.policy import Policy, Table, merge
from ...schemas.text import printable
from ..tuning.settings import key_of
from .recording import Kill

Value = bool | int | float

_MOST_HITS = 1_000_000
_NO_LIMIT = 10**12
_NAMES_LISTED = 4
_MERGE = "# Your policy already has settings here: merge these into them, rather than append.\n"


class Setting(NamedTuple):
    name: str  # with dots, as in a policy
    loosest: Value = _NO_LIMIT
    decimals: int = 0  # of its smallest step

    @property
    def is_switch(self) -> bool:
        return isinstance(self.loosest, bool)


class Scope(NamedTuple):
    """Whom a setting is changed for. None stands for all."""

    agent: str | None
    tool: str | None = None

    @property
    def path(self) -> tuple[str, ...]:
        agent = () if self.agent is None else ("agents", key_of(self.agent))
        tool = () if self.tool is None else ("tools", key_of(self.tool))
        return (*agent, *tool) or ("defaults",)

    def __str__(self) -> str:
        names = (("tool", self.tool), ("agent", self.agent))
        parts = [f"{kind} “{printable(name, 60)}”" for kind, name in names if name is not None]
        return " of ".join(parts) or "every agent"


Scopes = Mapping[Setting, tuple[Scope, ...]]

_LADDER = Setting("ladder.stop", _MOST_HITS)
_LIMITS = {
    "bound_iterations": [Setting("bounds.max_iterations")],
    "bound_time": [Setting("bounds.max_seconds")],
    "bound_cost": [Setting("bounds.max_cost_usd", decimals=2)],
    "bound_tokens": [Setting("bounds.max_tokens")],
    "bound_required": [Setting("bounds.required", False)],
    "circuit_breaker": [Setting("circuit_breaker.max_calls")],
    "runaway_spawning": [Setting("spawning.max_descendants"), Setting("spawning.max_depth")],
    "silence": [Setting("silence.escalate_seconds")],
}


def settings_behind(kill: Kill, wide: bool) -> Scopes:
    """What to loosen. With `wide`, a loop is let go on for ever and not only for longer.

    The loop rules overlap, so a threshold of one of them would only leave the stop to another.
    """
    rule = next((rule for rule in RULES if kill.strategy in rule.labels), None)
    if rule is None:
        return {}
    if issubclass(rule, LoopRule):
        return {Setting("exempt", True) if wide else _LADDER: tuple(map(Scope._make, kill.calls))}
    switch = Setting(f"{rule.name}.enabled", False)
    if issubclass(rule, TurnRule):
        return {switch if wide else _LADDER: (Scope(kill.agent),)}
    return dict.fromkeys(_LIMITS.get(kill.strategy, [switch]), (Scope(kill.session_agent),))


class Change(NamedTuple):
    """New values for some settings of a policy. It lowers no number that is already higher."""

    base: Policy
    scopes: Scopes
    values: Mapping[Setting, Value]

    def with_value(self, setting: Setting, value: Value) -> "Change":
        return self._replace(values={**self.values, setting: value})

    def without(self, setting: Setting) -> "Change":
        return self._replace(values={s: v for s, v in self.values.items() if s != setting})

    def present(self, setting: Setting, scope: Scope) -> Any:
        return reduce(getattr, setting.name.split("."), self.base.rules(*scope))

    def changed(self, setting: Setting) -> list[Scope]:
        """The scopes in which the setting gets a new value."""
        value = self.values[setting]
        return [
            scope
            for scope in self.scopes[setting]
            if setting.is_switch or value > (self.present(setting, scope) or 0)
        ]

    @property
    def reach(self) -> set[Scope]:
        return {scope for setting in self.values for scope in self.changed(setting)}

    def policy(self) -> Policy:
        """Raises InvalidPolicy if the values conflict with other settings."""
        return Policy(merge(self.base.document, self._table()))

    def toml(self) -> str:
        exists = any(_has(self.base.document, scope.path[:2]) for scope in self.reach)
        return (_MERGE if exists else "") + tomli_w.dumps(self._table())

    def summary(self) -> str:
        text = "; and ".join(map(self._in_words, self.values))
        return f"{text[0].upper()}{text[1:]}."

    def _table(self) -> Table:
        layers: list[Table] = []
        for setting, value in self.values.items():
            for scope in self.changed(setting):
                layers.append(_nested((*scope.path, *setting.name.split(".")), value))
                if setting == _LADDER:  # as many calls as before lie between stop and escalation
                    ladder = self.base.rules(*scope).ladder
                    escalate = min(value + ladder.escalate - ladder.stop, _MOST_HITS)
                    layers.append(_nested((*scope.path, "ladder", "escalate"), escalate))
        return merge(*layers)

    def _in_words(self, setting: Setting) -> str:
        scopes, value = self.changed(setting), self.values[setting]
        whom = _listed(scopes)
        if setting.is_switch:
            if value:
                return f"exempt {whom} from the loop rules"
            return f"switch off {setting.name.removesuffix('.enabled')} for {whom}"
        old, *others = {self.present(setting, scope) for scope in scopes}
        origin = "" if others or old is None else f" from {old:,.15g}"
        is_for_all_tools = setting == _LADDER and any(scope.tool is None for scope in scopes)
        reach = ", which holds for all its loops" * is_for_all_tools
        return f"raise {setting.name}{origin} to {value:,.15g} for {whom}{reach}"


def _nested(path: Iterable[str], value: Any) -> Table:
    for key in reversed([*path]):
        value = {key: value}
    return value


def _has(table: Table, path: tuple[str, ...]) -> bool:
    return not path or (path[0] in table and _has(table[path[0]], path[1:]))


def _listed(scopes: list[Scope]) -> str:
    names = [*map(str, scopes[:_NAMES_LISTED])]
    if len(scopes) > _NAMES_LISTED:
        names.append(f"{len(scopes) - _NAMES_LISTED} more")
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))

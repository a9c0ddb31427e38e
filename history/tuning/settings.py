"""The settings that tuning chooses among, and how they are laid over a policy."""

import glob
from collections.abc import Mapping
from typing import NamedTuple, Self

from ...schemas.policy import Policy, Table, merge

NO_BOUND = 10**9  # TOML cannot unset what [defaults] sets

_STOPS = (2, 3, 4, 5, 7, 10, 14, 20, 40)


class Setting(NamedTuple):
    """What is tuned for one agent, or for all the others."""

    warn: int
    stop: int
    escalate: int
    forgive: int
    max_iterations: int = NO_BOUND

    @classmethod
    def of(cls, policy: Policy, agent: str | None) -> Self:
        rules = policy.rules(agent, None)
        ladder, bound = rules.ladder, rules.bounds.max_iterations or NO_BOUND
        return cls(ladder.warn, ladder.stop, ladder.escalate, ladder.forgive, bound)

    def ladders(self) -> list[list["Setting"]]:
        """Variations on this ladder, with no step bound, in series from eager to patient.

        Within a series only the thresholds rise, so if one ladder does not stop a run, the later
        ones do not either. Every ladder warns before it stops.
        """
        grace = self.escalate - self.stop
        return [
            [
                Setting(self._warn_before(stop), stop, stop + grace, forgive)
                for stop in sorted({*_STOPS, self.stop})
            ]
            for forgive in sorted({1, self.forgive})
        ]

    def is_stricter_than(self, other: "Setting") -> bool:
        return self.stop < other.stop or self.forgive < other.forgive

    def _warn_before(self, stop: int) -> int:
        return self.warn if stop >= self.stop else max(min(self.warn, stop - 2), 1)


def laid_over(base: Policy, settings: Mapping[str | None, Setting]) -> Policy:
    """The base policy with these settings by agent. None stands for all the others."""
    shared = settings.get(None)
    layers: list[Table] = []
    for agent, setting in settings.items():
        ladder = setting._asdict()
        bound = ladder.pop("max_iterations")
        inherited = Setting.of(base, agent).max_iterations, (shared or setting).max_iterations
        table: Table = {"ladder": ladder}
        if min(bound, *inherited) < NO_BOUND:
            table["bounds"] = {"max_iterations": bound}
        layers.append({"agents": {key_of(agent): table}} if agent else {"defaults": table})
    return Policy(merge({"version": 1}, base.document, *layers))


def key_of(agent: str) -> str:
    """A policy reads `*`, `?` and `[` in a name as a pattern."""
    return glob.escape(agent)

"""The fleet's totals over some time, and how they divide among agents, tools, models and labels."""

from collections.abc import Iterable
from typing import Self

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from ..stats.figures import Figures, Table, add_table, largest, row_of
from ..stats.reports import NO_TOOL, Cell, Minute

NO_MODEL = "(no model)"


class Breakdown(Struct, array_like=True, gc=False):
    """A stored format: add fields at the end only, with defaults."""

    total: Cell = field(default_factory=Cell)
    agents: Table = {}
    tools: Table = {}
    models: Table = {}
    labels: dict[str, Table] = {}  # by the label's name, and then by its value

    @classmethod
    def of_minutes(cls, minutes: Iterable[Minute]) -> Self:
        summed = cls()
        for minute in minutes:
            summed.add(cls(models=minute.models, labels=minute.labels))
            for (agent, tool), cell in minute.cells.items():
                summed.total.add(cell)
                row_of(summed.agents, agent).add(figures := cell.figures)
                if tool != NO_TOOL:
                    row_of(summed.tools, tool).add(figures)
        return summed

    @classmethod
    def of_parts(cls, parts: Iterable["Breakdown"]) -> Self:
        summed = cls()
        for part in parts:
            summed.add(part)
        return summed

    @property
    def models_and_rest(self) -> Table:
        """With `(no model)` for what calls and checkpoints cost, so that it sums to the total."""
        rest = Figures(self.total.cost_usd, self.total.tokens)
        for model in self.models.values():
            rest -= model
        if abs(rest.cost_usd) <= 1e-9 * self.total.cost_usd:  # it is only a rounding error
            rest.cost_usd = 0.0
        return self.models | ({NO_MODEL: rest} if rest.cost_usd > 0 or rest.tokens > 0 else {})

    def add(self, other: "Breakdown") -> None:
        self.total.add(other.total)
        add_table(self.agents, other.agents)
        add_table(self.tools, other.tools)
        add_table(self.models, other.models)
        for name, values in other.labels.items():
            add_table(self.labels.setdefault(name, {}), values)

    def within(self, size: int) -> "Breakdown":
        """With as many of the largest names in each table as fit in `size` bytes."""
        kept = self
        most = max(
            map(len, (self.agents, self.tools, self.models, self.labels, *self.labels.values()))
        )
        while most and len(msgspec.msgpack.encode(kept)) > size:
            most = most * 3 // 4
            labels = [*self.labels.items()][:most]
            kept = replace(
                self,
                agents=largest(self.agents, most),
                tools=largest(self.tools, most),
                models=largest(self.models, most),
                labels={name: largest(values, most) for name, values in labels},
            )
        return kept

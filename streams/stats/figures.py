"""The sums that are kept for a run, an agent, a tool, a model or a label."""

from collections.abc import Mapping
from typing import Self

from msgspec import Struct

OTHER = "(other)"  # stands for all the names beyond a limit
_MOST_TOKENS = 2**63 - 1  # more could not be stored


class Figures(Struct, array_like=True, gc=False):
    """A stored format: add fields at the end only, with defaults."""

    cost_usd: float = 0.0
    tokens: int = 0
    calls: int = 0
    turns: int = 0  # of a model; they are not calls
    errors: int = 0
    kills: int = 0
    no_args: int = 0

    @property
    def steps(self) -> int:
        return self.calls + self.turns

    def add(self, other: "Figures") -> None:
        self.cost_usd += other.cost_usd
        self.tokens = min(self.tokens + other.tokens, _MOST_TOKENS)
        self.calls += other.calls
        self.turns += other.turns
        self.errors += other.errors
        self.kills += other.kills
        self.no_args += other.no_args

    def __sub__(self, other: "Figures") -> Self:
        return type(self)(
            self.cost_usd - other.cost_usd,
            self.tokens - other.tokens,
            self.calls - other.calls,
            self.turns - other.turns,
            self.errors - other.errors,
            self.kills - other.kills,
            self.no_args - other.no_args,
        )


Table = dict[str, Figures]  # by name


def row_of(table: Table, name: str, most: float = float("inf")) -> Figures:
    """The figures to add to. Once the table has `most` names, a new one counts as `(other)`."""
    if name not in table and len(table) >= most:
        name = OTHER
    return table.get(name) or table.setdefault(name, Figures())


def add_table(total: Table, table: Mapping[str, Figures]) -> None:
    for name, figures in table.items():
        row_of(total, name).add(figures)


def largest(table: Table, most: int) -> Table:
    """The names that spent most, or else did most, and the rest as `(other)`. The sums stay.

    >>> kept = largest({"a": Figures(1.0), "b": Figures(5.0), "c": Figures(2.0)}, 1)
    >>> {name: figures.cost_usd for name, figures in kept.items()}
    {'b': 5.0, '(other)': 3.0}
    """
    kept: Table = {}
    for name, figures in ranked(table):
        row_of(kept, name, most).add(figures)
    return kept


def ranked(table: Table) -> list[tuple[str, Figures]]:
    return sorted(table.items(), key=lambda row: (-row[1].cost_usd, -row[1].steps, row[0]))

"""What a loop declares about itself: how far it may go, and what success is."""

import operator
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple, Self

import orjson
from msgspec import Meta, Struct

MAX_CONTRACT_BYTES = 16_384

Limit = Annotated[int, Meta(gt=0, le=2**53)]
Quantity = Annotated[float, Meta(gt=0, le=1e12)]

_COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
}
_THRESHOLD = re.compile(r"([^<>=!\s]+) *(>=|<=|==|!=|>|<) *([-+]?\d*\.?\d+(?:[eE][-+]?\d+)?)")


class Bounds(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Limits on a loop. Whichever is reached first stops it."""

    max_iterations: Limit | None = None
    max_seconds: Quantity | None = None
    max_cost_usd: Quantity | None = None
    max_tokens: Limit | None = None

    def __bool__(self) -> bool:
        return bool(self.max_iterations or self.max_seconds or self.max_cost_usd or self.max_tokens)


class Threshold(NamedTuple):
    """A condition on one metric, written as in `score>=0.9`."""

    metric: str
    comparison: str
    value: float

    @classmethod
    def parse(cls, text: str) -> Self:
        if len(text) > 256 or not (match := _THRESHOLD.fullmatch(text.strip())):
            raise ValueError(f"expected a threshold such as 'score>=0.9', got {text[:80]!r}")
        return cls(match[1], match[2], float(match[3]))

    def holds(self, metrics: Mapping[str, float]) -> bool:
        found = metrics.get(self.metric)
        return found is not None and _COMPARISONS[self.comparison](found, self.value)


class Contract(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Success: a checkpoint whose output matches `schema` and whose metrics pass `metrics`."""

    schema: dict[str, Any] | None = None
    metrics: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.schema is None and not self.metrics:
            raise ValueError("a contract needs `schema`, `metrics` or both")
        for text in self.metrics:
            Threshold.parse(text)
        if (size := len(orjson.dumps((self.schema, self.metrics)))) > MAX_CONTRACT_BYTES:
            raise ValueError(f"the contract is {size} bytes; the limit is {MAX_CONTRACT_BYTES}")

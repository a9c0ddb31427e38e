"""What a worker counts as it goes, for its metrics."""

from collections import Counter
from dataclasses import dataclass, field

from prometheus_client import Histogram


def _latency() -> Histogram:
    return Histogram(
        "loopwarden_latency_seconds",
        "From the log's timestamp until judged, for the oldest record of each batch",
        buckets=(0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 300),
        registry=None,
    )


@dataclass(slots=True)
class Counts:
    events: int = 0
    dead_letters: int = 0
    republished: int = 0
    ticks: int = 0
    model_turns: int = 0
    cost_usd: float = 0.0
    tokens: int = 0
    decisions: Counter[tuple[str, str, bool]] = field(default_factory=lambda: Counter())
    latency: Histogram = field(default_factory=_latency)

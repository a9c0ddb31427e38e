"""The worker's Prometheus metrics. Counting is plain addition; the rest happens when scraped."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from prometheus_client import Histogram, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from ..faust_adapter import App
from .reloading import PolicyWatcher

if TYPE_CHECKING:
    from .engine import Engine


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
    decisions: Counter[tuple[str, str, bool]] = field(default_factory=lambda: Counter())
    latency: Histogram = field(default_factory=_latency)


@dataclass(eq=False)
class WorkerMetrics(Collector):
    app: App
    engine: "Engine"
    policies: PolicyWatcher

    def collect(self) -> Iterator[Metric]:
        app, counts = self.app, self.engine.counts
        for name, text, count in (
            ("events", "Records read from the events topic", counts.events),
            ("dead_letters", "Records sent to the dead-letter topic", counts.dead_letters),
            ("republished", "Events sent again under their session's key", counts.republished),
            ("ticks", "Ticks sent for deadlines that fell due", counts.ticks),
            ("checkpoints", "Checkpoints completed", app.checkpoints),
            ("rebalances", "Rebalances of the group", app.rebalancing_count),
        ):
            yield CounterMetricFamily(f"loopwarden_{name}", text, count)
        sessions = sum(len(self.engine.partitions[number]) for number in app.progress)
        for name, text, value in (
            ("sessions", "Sessions remembered, as of the last checkpoint", sessions),
            ("ready", "1 while events are being judged", app.ready and not app.watchdog.kafka_away),
            ("policy_damaged", "1 while the policy file cannot be loaded", self.policies.damaged),
            ("checkpoint_seconds", "How long the last checkpoint took", app.checkpoint_seconds),
            ("recovery_seconds", "How long the last rebalance took", app.recovery_seconds),
            ("longest_pause_seconds", "The event loop's longest pause", app.watchdog.longest_pause),
        ):
            yield GaugeMetricFamily(f"loopwarden_{name}", text, value)
        yield from self._labelled()
        yield from counts.latency.collect()

    def _labelled(self) -> Iterator[Metric]:
        decisions = CounterMetricFamily(
            "loopwarden_decisions", "Decisions published", labels=("action", "strategy", "shadow")
        )
        for (action, strategy, shadow), count in self.engine.counts.decisions.items():
            decisions.add_metric((action, strategy, str(shadow).lower()), count)
        lag = GaugeMetricFamily("loopwarden_lag", "Records not yet judged", labels=("partition",))
        for number, progress in self.app.progress.items():
            lag.add_metric((str(number),), progress.lag)
        policy = GaugeMetricFamily("loopwarden_policy", "The policy in force", labels=("hash",))
        policy.add_metric((self.engine.policy.hash,), 1)
        yield from (decisions, lag, policy)

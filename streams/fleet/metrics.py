"""The fleet app's Prometheus metrics."""

import time
from collections.abc import Iterator, Sequence

from prometheus_client import Metric

from ..faust_adapter import App
from ..metrics import counter, counters, gauge
from .alerts import Alerter
from .engine import FleetEngine
from .model import Fleet
from .timeline import Json


def of_the_app(app: App, engine: FleetEngine) -> Iterator[Metric]:
    active, standby = app.ready and engine.active, app.ready and not engine.active
    yield gauge("fleet_active", "1 while this is the fleet app at work", active)
    yield gauge("fleet_standby", "1 while it stands by for another", standby)
    yield counter("lost_records", "Records that were deleted before they were read", app.lost)


def of_the_alerters(alerters: Sequence[Alerter]) -> Iterator[Metric]:
    for name, text, counts in (
        ("sent", "Alerts that were taken", {(a.kind,): a.sent for a in alerters}),
        ("failed", "Attempts that failed", {(a.kind,): a.failed for a in alerters}),
        ("dropped", "Alerts that were given up", {(a.kind,): a.dropped for a in alerters}),
    ):
        yield counters(f"alerts_{name}", text, ("destination",), {**counts})


def of_the_fleet(fleet: Fleet, health: Json | None) -> Iterator[Metric]:
    incidents, paused = fleet.incidents, fleet.paused(time.time())
    capped = incidents.capped_since is not None
    yield gauge("fleet_outages", "Tools that have a shared outage", len(incidents.outages))
    yield gauge("fleet_paused", "1 while enforcement is paused", paused)
    yield gauge("fleet_capped", "1 while the cap on stops is reached", capped)
    if health:
        yield gauge("fleet_lag", "Records that no worker has judged yet", health["lag"])
        yield gauge("fleet_stalled", "1 while a partition's lag is not read", health["stalled"])

"""The fleet app as a Faust app: the totals topic, a windowed table, an agent and a timer."""

import time
from typing import Any

from faust.types import StreamT

from ...client.connection import Connection
from ..faust_adapter import App, Settings
from .engine import FleetEngine
from .model import Limits


def create_app(
    connection: Connection, limits: Limits, event_partitions: int, settings: Settings
) -> tuple[App, FleetEngine]:
    """The totals topic has one partition, so one app sees the whole fleet and others stand by."""
    topics = connection.topics
    app = App(topics.fleet_group, connection, partitions=1, settings=settings)
    reports = app.topic(topics.totals)
    minutes = app.table_of_rows("minutes", window_seconds=60)
    app.local_state = engine = FleetEngine(limits, topics, event_partitions, minutes, app.outbox)
    app.input.on_loss = engine.note_loss

    @app.agent(reports)
    async def sum_reports(stream: StreamT[Any]) -> None:
        async for batch in app.batches(stream):
            engine.fold(batch)

    @app.timer(0.2)
    async def step_in() -> None:
        if app.ready and (progress := app.progress.get(0)):
            # Act only after catching up: old reports no longer describe the fleet.
            engine.caught_up = engine.caught_up or not progress.lag or engine.is_fresh(time.time())
            if engine.caught_up and not app.watchdog.kafka_away:
                await engine.step(time.time())

    return app, engine

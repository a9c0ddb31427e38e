"""Starts a fleet app: its dashboard, then Kafka and the topics, then the app and its alerts."""

import asyncio
import logging
from collections.abc import Coroutine, Sequence
from contextlib import AsyncExitStack
from typing import Any, NamedTuple

from ...client.connection import Connection
from ...client.topics import Layout, ensure_topics
from ..faust_adapter import App, Settings, retry_on_outage, wait_for_broker
from ..web import serving
from .alerts import Alerter, Destination
from .app import create_app
from .dashboard import Dashboard
from .evidence import collect_evidence
from .metrics import of_the_alerters
from .model import Limits

log = logging.getLogger(__name__)


class Listener(NamedTuple):
    host: str
    port: int
    token: str | None


async def run_fleet(
    connection: Connection,
    layout: Layout,
    settings: Settings,
    limits: Limits,
    destinations: Sequence[Destination] = (),
    listener: Listener | None = None,
) -> None:
    """Work until cancelled. The dashboard is served only if there is a `listener`."""
    dashboard = Dashboard(connection)
    async with AsyncExitStack() as cleanup:
        if listener:
            host, port, token = listener
            await cleanup.enter_async_context(serving(dashboard.site(token), host, port))
            log.info("Serving the dashboard", extra={"url": f"http://{host}:{port}/"})
        await wait_for_broker(connection)
        partitions = await retry_on_outage(connection, lambda: ensure_topics(connection, layout))
        alerters = [Alerter(connection, destination) for destination in destinations]
        dashboard.metrics.sources.append(lambda: of_the_alerters(alerters))
        for alerter in alerters:
            await retry_on_outage(connection, alerter.register)
        app, engine = create_app(connection, limits, partitions, settings)
        jobs = [
            alerter.run(lambda: engine.active, lambda: engine.fleet.incidents.outages)
            for alerter in alerters
        ]
        jobs.append(collect_evidence(connection, engine))
        if listener:
            jobs.append(dashboard.follow(app, engine))
        for job in jobs:
            cleanup.callback(asyncio.create_task(_fail_app_on_error(app, job)).cancel)
        await app.run()


async def _fail_app_on_error(app: App, job: Coroutine[Any, Any, None]) -> None:
    """A restart is better than alerts or a dashboard that have silently stopped."""
    try:
        await job
    except Exception as error:
        app.fail(error)

"""What the gateway and the proxy do before they listen."""

import asyncio
from contextlib import suppress

from ...client.connection import Connection
from ...client.kafka import OUTAGE_ERRORS, wait_for_kafka
from ...client.pricing import load_table

_MOST_SECONDS = 10.0


async def warm_up(connection: Connection, *caught_up: asyncio.Event) -> None:
    """Load the prices and, if Kafka is there, learn the standing stops, so no request waits."""
    await asyncio.gather(_catch_up(connection, caught_up), asyncio.to_thread(load_table))


async def _catch_up(connection: Connection, caught_up: tuple[asyncio.Event, ...]) -> None:
    with suppress(*OUTAGE_ERRORS):
        async with asyncio.timeout(_MOST_SECONDS):
            await wait_for_kafka(connection, 0)
            for each in caught_up:
                await each.wait()

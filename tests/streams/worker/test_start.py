"""Kafka goes away at the moment when Faust connects."""

import asyncio
import itertools
from contextlib import suppress

from tests.support.workers import Worker


async def copy(reader, writer):
    with suppress(ConnectionError):
        while data := await reader.read(2**16):
            writer.write(data)
    writer.close()


async def test_a_worker_starts_though_each_of_fausts_first_connections_is_cut(connection, spawn):
    attempts = itertools.count()

    async def relay(reader, writer):
        opening = await reader.read(2**16)  # it has the client's id
        if b"faust" in opening and next(attempts) % 2 == 0:
            writer.close()
            return
        from_kafka, to_kafka = await asyncio.open_connection(*connection.broker.split(":"))
        to_kafka.write(opening)
        await asyncio.gather(copy(reader, to_kafka), copy(from_kafka, writer))

    async with await asyncio.start_server(relay, "127.0.0.1") as server:
        address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        await asyncio.to_thread(Worker(spawn, "--broker", address).ready)
    assert next(attempts) >= 4  # two for the producer, and two for the consumer

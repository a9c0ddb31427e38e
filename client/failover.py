"""Makes aiokafka treat a hung broker like one that has crashed.

A crashed broker closes its connections, and aiokafka turns to the others at once. A hung one keeps
them open. aiokafka then waits out each request's timeout, and meanwhile connects to no other
broker. Shorter timeouts would not do, since a healthy broker holds some requests for long: a write
until its replicas have it, or a member's request to join until its group has met.

So when a request is overdue, the broker is probed on a connection of its own. If that gets no
answer either, the broker is *silent*: its connections are closed, and requests to it fail at once,
until it answers or Kafka has removed it from the cluster.
"""

# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false, reportPrivateUsage=false

import asyncio
import logging
import random
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

from aiokafka.client import AIOKafkaClient, ConnectionGroup
from aiokafka.conn import CloseReason
from aiokafka.errors import KafkaError, for_code
from aiokafka.protocol.commit import OffsetFetchRequest

from ..schemas.errors import LoopwardenError
from .connection import Connection
from .metadata import Leaders, metadata_request
from .reach import fetch_metadata

log = logging.getLogger(__name__)

# Time is counted in checks, so that a pause of this process is not held against a broker.
_CHECK_SECONDS = 0.5
_CHECKS_UNTIL_PROBE, _CHECKS_UNTIL_SILENT = 2, 10
_PROBES: Any = "probes"  # one more of aiokafka's groups of connections

_silent: dict[tuple["FailoverClient", int], str] = {}  # the address, by client and broker id


def silent_brokers() -> list[str]:
    """The addresses of the brokers that are in the cluster, and do not answer this process."""
    return sorted({*_silent.values()})


def with_failover(client: Any, connection: Connection) -> None:
    """Convert the client of a producer, consumer or admin client that has not been started."""
    client.__class__ = FailoverClient  # their constructors take no client
    client._set_up(connection)


class FailoverClient(AIOKafkaClient):
    def _set_up(self, connection: Connection) -> None:
        self._connection, self._leaders = connection, Leaders()
        self._connecting: dict[tuple[int, Any], asyncio.Task[Any]] = {}
        self._probes: dict[int, asyncio.Task[None]] = {}
        self._watching: asyncio.Task[None] | None = None
        self._get_conn_lock_value: Any = nullcontext()  # `_connecting` does its job for each broker

    async def bootstrap(self) -> None:
        self.cluster.update_metadata(await self._ask_bootstrap([]))
        self._sync_task = self._sync_task or asyncio.create_task(self._md_synchronizer())
        self._watching = self._watching or asyncio.create_task(self._watch())
        for node in self._shuffled_nodes():  # Kafka lists a crashed broker for some seconds more
            if await self._get_conn(node):
                return

    async def close(self) -> None:
        for task in (self._watching, *self._probes.values(), *self._connecting.values()):
            if task:
                task.cancel()
        self._watching = None
        await super().close()

    async def send(
        self, node_id: int, request: Any, *, group: Any = ConnectionGroup.DEFAULT
    ) -> Any:
        response: Any = await super().send(node_id, request, group=group)
        # aiokafka would take a coordinator that has moved, or is loading, for "nothing committed".
        if isinstance(request, OffsetFetchRequest):
            error = for_code(getattr(response, "error_code", 0))
            if error.retriable:
                raise error
        return response

    def get_random_node(self) -> int | None:
        """For a request that any broker can serve: one of those most likely to answer."""

        def doubts(node: int) -> tuple[bool, bool]:
            link = self._conns.get((node, ConnectionGroup.DEFAULT))
            return node in self._probes, not (link and link.connected())

        return min(self._shuffled_nodes(), key=doubts, default=None)

    def _shuffled_nodes(self) -> list[int]:
        nodes = [broker.nodeId for broker in self.cluster.brokers()]
        return random.sample(nodes, len(nodes))

    async def _metadata_update(self, cluster_metadata: Any, topics: Any) -> bool:
        try:
            metadata = await self._ask_brokers([*topics] if topics else None)
        except LoopwardenError:
            cluster_metadata.failed_update(None)
            return False
        self._leaders.correct(metadata)
        cluster_metadata.update_metadata(metadata)
        return True

    async def _ask_brokers(self, topics: list[str] | None) -> Any:
        for node in self._shuffled_nodes():
            with suppress(KafkaError):
                metadata: Any = await self.send(node, metadata_request(topics))
                if metadata.brokers:
                    return metadata
        return await self._ask_bootstrap(topics)  # those that we know may all have been replaced

    async def _ask_bootstrap(self, topics: list[str] | None) -> Any:
        return await fetch_metadata(self._connection, topics, client_id=self._client_id)

    async def _get_conn(
        self, node_id: int, *, group: Any = ConnectionGroup.DEFAULT, no_hint: bool = False
    ) -> Any:
        key = node_id, group
        if (link := self._conns.get(key)) and link.connected():
            return link
        if (self, node_id) in _silent and group != _PROBES:
            self.force_metadata_update()
            return None
        if not (task := self._connecting.get(key)):
            task = asyncio.create_task(super()._get_conn(node_id, group=group))
            self._connecting[key] = task
            task.add_done_callback(partial(self._connecting.pop, key))
        await asyncio.wait([task])
        return None if task.cancelled() or not task.result() else self._conns.get(key)

    async def _watch(self) -> None:
        waited: dict[tuple[int, object], int] = {}
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            waited = {each: waited.get(each, 0) + 1 for each in self._unanswered()}
            for (node, _), checks in waited.items():
                if checks >= _CHECKS_UNTIL_PROBE and node not in self._probes:
                    self._probes[node] = asyncio.create_task(self._probe(node))

    def _unanswered(self) -> list[tuple[int, object]]:
        """The oldest request of each connection, and each connection that is being opened."""
        oldest = {key: link._requests[0][-1] for key, link in self._conns.items() if link._requests}
        return [(node, what) for (node, _), what in (oldest | self._connecting).items()]

    async def _probe(self, node: int) -> None:
        """Return once the broker answers, is plainly down, or has left the cluster."""
        asking = asyncio.create_task(self._ask(node))
        checks = _CHECKS_UNTIL_PROBE
        try:
            while broker := self.cluster.broker_metadata(node):
                if asking.done():
                    return
                if checks == _CHECKS_UNTIL_SILENT:
                    self._mark_silent(node, f"{broker.host}:{broker.port}")
                elif checks > _CHECKS_UNTIL_SILENT:
                    self.force_metadata_update()
                await asyncio.wait([asking], timeout=_CHECK_SECONDS)
                checks += 1
            self._disconnect(node, _PROBES, *ConnectionGroup)
        finally:
            asking.cancel()
            del self._probes[node]
            self._unmark(node)

    async def _ask(self, node: int) -> None:
        """One try; for a silent broker, as many as it takes."""
        while True:
            with suppress(KafkaError):
                await self.send(node, metadata_request([]), group=_PROBES)
                return
            if (self, node) not in _silent:
                return
            await asyncio.sleep(_CHECK_SECONDS)

    def _mark_silent(self, node: int, address: str) -> None:
        if address not in silent_brokers():
            log.warning("Kafka's broker at %s does not answer; trying the others", address)
        _silent[self, node] = address
        self._disconnect(node, *ConnectionGroup)

    def _unmark(self, node: int) -> None:
        address = _silent.pop((self, node), None)
        if address and address not in silent_brokers():
            log.info("No longer waiting for Kafka's broker at %s", address)

    def _disconnect(self, node: int, *groups: Any) -> None:
        for key in ((node, group) for group in groups):
            if task := self._connecting.get(key):
                task.cancel()
            if link := self._conns.pop(key, None):
                link.close(CloseReason.CONNECTION_TIMEOUT)

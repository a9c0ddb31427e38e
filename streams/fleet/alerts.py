"""Sends decisions to a webhook or to Slack.

Each destination reads the control topic by itself, in a consumer group of its own. A slow or dead
one therefore holds up nothing else, and a restart neither loses its alerts nor repeats them.
"""

import asyncio
import logging
from collections.abc import Callable, Container
from contextlib import suppress

import aiohttp
from cachetools import FIFOCache

from ...client.connection import Connection
from ...client.cursor import Cursor, PlaceLost
from ...client.kafka import OUTAGE_ERRORS, Record
from ...client.problems import ProblemLog, Refused
from ...client.retries import retry
from ...schemas.decisions import Decision
from ...schemas.errors import InvalidDecision
from ...schemas.wire import decode_decision
from .bookmark import bookmark, load_cursor
from .delivery import deliver, proxy_for
from .destination import Destination as Destination

log = logging.getLogger(__name__)

GIVE_UP_SECONDS = 3600
REMEMBERED = 10_000  # ids of decisions, for dropping duplicates
LOOK_BACK = 1000  # records of each partition that are read again on starting, for their ids
_RETRY_SECONDS = 1.0

Down = Callable[[], Container[str]]  # the tools that are in an outage


class Alerter:
    """Follows the control topic for one destination. A new one begins at the topic's end.

    It counts the alerts that were `sent` or `dropped`, and the attempts that `failed`.
    """

    def __init__(self, connection: Connection, destination: Destination) -> None:
        proxy_for(destination.url)  # a bad setting is refused now, and not at the first alert
        self.kind: str = destination.kind
        self.sent = self.failed = self.dropped = 0
        self._connection, self._destination = connection, destination
        self._group = f"{connection.topics.fleet_group}.{destination.kind}"
        self._seen = FIFOCache[str, None](REMEMBERED)
        self._problems = ProblemLog(log)

    async def register(self) -> None:
        """Save a starting place if there is none, so that no later decision is missed."""
        await retry(self._register, on=OUTAGE_ERRORS, pause=_RETRY_SECONDS, on_error=self._report)

    async def run(self, active: Callable[[], bool], down: Down) -> None:
        """Send alerts whenever this fleet app is the `active` one."""
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=10)) as http:
            while True:
                try:
                    if active():
                        await self._follow(http, active, down)
                except PlaceLost:
                    pass
                except (Refused, *OUTAGE_ERRORS) as error:
                    self._report(error)
                    await asyncio.sleep(_RETRY_SECONDS)
                await asyncio.sleep(0.2)

    async def _register(self) -> None:
        connection, group = self._connection, self._group
        if not (cursor := await load_cursor(connection, group)).offsets:
            async with cursor.read(connection), bookmark(connection, group, cursor):
                log.info("Alerts begin with the next decision", extra={"to": self.kind})

    async def _follow(
        self, http: aiohttp.ClientSession, active: Callable[[], bool], down: Down
    ) -> None:
        cursor = await load_cursor(self._connection, self._group)
        async with (
            cursor.read(self._connection, LOOK_BACK) as reading,
            bookmark(self._connection, self._group, cursor) as place,
        ):
            while active():
                for records in self._batches(await reading.fetch(1, max_records=1000)):
                    if not active():
                        return
                    alerted = await self._forward(http, self._unseen(records, cursor), down())
                    for record in records:
                        cursor.move_to(record.partition, record.offset + 1)
                    if alerted:
                        await place.save()
                    if alerted and self.kind == "slack":
                        await asyncio.sleep(1)  # Slack takes one message a second
                await reading.advance()
                await place.refresh()

    def _batches(self, records: list[Record]) -> list[list[Record]]:
        """The records that go into each alert."""
        return [records] if self.kind == "slack" else [[record] for record in records]

    def _unseen(self, records: list[Record], cursor: Cursor) -> list[tuple[float, Decision]]:
        found: dict[str, tuple[float, Decision]] = {}
        for record in records:
            with suppress(InvalidDecision):
                decision = decode_decision(record.value or b"")
                if record.offset < cursor.offsets[record.partition]:
                    self._seen[decision.id] = None
                elif decision.id not in self._seen:
                    found[decision.id] = record.timestamp / 1000, decision
        return list(found.values())

    async def _forward(
        self, http: aiohttp.ClientSession, fresh: list[tuple[float, Decision]], down: Container[str]
    ) -> bool:
        """Whether any of these decisions called for an alert."""
        wanted = [decision for _, decision in fresh if self._destination.wants(decision, down)]
        if wanted:
            deadline = max(published for published, _ in fresh) + GIVE_UP_SECONDS
            if await deliver(http, self._destination, wanted, deadline, self._count_failure):
                self.sent += 1
            else:
                self.dropped += 1
        self._seen.update(dict.fromkeys(decision.id for _, decision in fresh))
        return bool(wanted)

    def _count_failure(self) -> None:
        self.failed += 1

    def _report(self, error: Exception) -> None:
        level = logging.ERROR if isinstance(error, Refused) else logging.WARNING
        message = f"{self.kind} alerts are held up: {str(error) or 'Kafka does not answer'}"
        self._problems.report(type(error).__name__, message, level)

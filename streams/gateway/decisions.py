"""`GET /v1/decisions`: server-sent events.

A stream opens with the stops that stand (`event: standing`), or with what a client that sends
`Last-Event-ID` has missed. Then come `event: ready`, which has no data, and each new decision.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import web

from ...schemas.decisions import Decision
from ...schemas.text import printable
from ...schemas.wire import encode
from .feed import DecisionFeed

_HEARTBEAT_SECONDS = 10.0
_BACKLOG = 10_000  # a reader that is further behind is cut off, and reconnects
_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-store",
    "X-Accel-Buffering": "no",
}


@dataclass
class Decisions:
    feed: DecisionFeed

    async def get(self, request: web.Request) -> web.StreamResponse:
        stream = web.StreamResponse(headers=_HEADERS)
        with suppress(ConnectionError):
            await stream.prepare(request)
            await stream.write(b"retry: 1000\n\n")
            while not self.feed.caught_up.is_set():
                await _wait(self.feed.caught_up, stream)
            await self._relay(request, stream)
        return stream

    async def _relay(self, request: web.Request, stream: web.StreamResponse) -> None:
        wanted, news, arrived = _filter(request), list[Decision](), asyncio.Event()

        def note(decision: Decision) -> None:
            if wanted(decision) and len(news) <= _BACKLOG:
                news.append(decision)
                arrived.set()

        with self.feed.listening(note):
            await stream.write(self._opening(request, wanted))
            while len(news) <= _BACKLOG:
                text = b"".join(map(_message, news))
                news.clear()
                arrived.clear()
                await stream.write(text)
                await _wait(arrived, stream)

    def _opening(self, request: web.Request, wanted: Callable[[Decision], bool]) -> bytes:
        missed = self.feed.since(request.headers.get("Last-Event-ID", ""))
        if missed is None:
            stops = filter(wanted, self.feed.stops())
            parts = (b"event: standing\ndata: %s\n\n" % encode(stop) for stop in stops)
        else:
            parts = map(_message, filter(wanted, missed))
        return b"".join(parts) + b"event: ready\n\n"


def _filter(request: web.Request) -> Callable[[Decision], bool]:
    sessions, agents = (set(request.query.getall(name, ())) for name in ("session_id", "agent"))
    return lambda decision: (
        (not sessions or decision.session_id in sessions)
        and (not agents or decision.agent in agents)
    )


def _message(decision: Decision) -> bytes:
    return b"id: %s\ndata: %s\n\n" % (printable(decision.id).encode(), encode(decision))


async def _wait(event: asyncio.Event, stream: web.StreamResponse) -> None:
    try:
        await asyncio.wait_for(event.wait(), _HEARTBEAT_SECONDS)
    except TimeoutError:
        await stream.write(b": still here\n\n")

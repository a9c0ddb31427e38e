"""`GET /v1/decisions`: server-sent events.

A stream opens with the stops that stand (`event: standing`), or with what a client that sends
`Last-Event-ID` has missed. Then come `event: ready`, which has no data, and each new decision.
On request a decision comes with the `age` of its cause, which holds whatever a client's clock says.

A client that sends `X-Loopwarden-Resume` gets the standing warnings too. Its `ready` has an `id` to
resume from, and `reset` if what came before was all that stands, and not what it had missed.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import web

from ...client.active import Received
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
        wanted, news, arrived = _filter(request), list[Received](), asyncio.Event()

        def note(received: Received) -> None:
            if wanted(received) and len(news) <= _BACKLOG:
                news.append(received)
                arrived.set()

        with self.feed.listening(note):
            await stream.write(self._opening(request, wanted))
            while len(news) <= _BACKLOG:
                text = b"".join(_message(request, each) for each in news)
                news.clear()
                arrived.clear()
                await stream.write(text)
                await _wait(arrived, stream)

    def _opening(self, request: web.Request, wanted: Callable[[Received], bool]) -> bytes:
        resumes = "X-Loopwarden-Resume" in request.headers
        missed = self.feed.since(request.headers.get("Last-Event-ID", ""))
        if missed is None:
            standing = filter(wanted, self.feed.standing() if resumes else self.feed.stops())
            parts = [b"event: standing\n" + _fields(request, each) for each in standing]
        else:
            parts = [_message(request, each) for each in filter(wanted, missed)]
        parts.append(b"event: ready\n")
        if resumes:
            parts += _id(self.feed.last_id), b"reset: yes\n" if missed is None else b""
        return b"".join(parts) + b"\n"


def _filter(request: web.Request) -> Callable[[Received], bool]:
    sessions, agents = (set(request.query.getall(name, ())) for name in ("session_id", "agent"))
    return lambda received: (
        (not sessions or received.decision.session_id in sessions)
        and (not agents or received.decision.agent in agents)
    )


def _message(request: web.Request, received: Received) -> bytes:
    return _id(received.decision.id) + _fields(request, received)


def _id(decision_id: str) -> bytes:
    return b"id: %s\n" % printable(decision_id).encode()


def _fields(request: web.Request, received: Received) -> bytes:
    data = b"data: %s\n\n" % encode(received.decision)
    if "X-Loopwarden-Age" not in request.headers:
        return data
    return b"age: %.4f\n%s" % (max(time.time() - received.caused_at, 0.0), data)


async def _wait(event: asyncio.Event, stream: web.StreamResponse) -> None:
    try:
        await asyncio.wait_for(event.wait(), _HEARTBEAT_SECONDS)
    except TimeoutError:
        await stream.write(b": still here\n\n")

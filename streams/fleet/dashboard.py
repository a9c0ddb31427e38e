"""The dashboard's HTTP server: a static page, the JSON that it draws, and its actions."""

import asyncio
import time
from collections.abc import Awaitable, Iterator
from contextlib import suppress
from importlib.resources import files
from pathlib import PurePath
from secrets import token_hex
from typing import Any, TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec import Struct
from prometheus_client import Metric

from ...client.connection import Connection
from ...client.kafka import publish
from ...detectors.rules import LABELS
from ...schemas.bounds import Quantity
from ...schemas.errors import LoopwardenError
from ...schemas.events import Note, Pardon, Review, SessionId, Stop, Verdict
from ..faust_adapter import App
from ..metrics import Metrics
from ..web import Refusal, guard, json_response
from .enforcement import switch
from .engine import FleetEngine
from .health import Health
from .metrics import of_the_app, of_the_fleet
from .model import Fleet
from .queries import Queries, Route, query_of, stop_named

_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_KAFKA_SECONDS = 7.0  # a little less than the page waits


class _SessionAction(Struct):
    session_id: SessionId
    reason: Note | None = None


class _Switch(Struct):
    paused: bool
    seconds: Quantity | None = None


class _Review(Struct):
    id: SessionId  # of the stop
    verdict: Verdict
    reason: Note | None = None


Body = TypeVar("Body", bound=Struct)


class Dashboard:
    """Serves requests even before the fleet app is ready, to say what it is waiting for."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._queries = Queries(connection, lambda: self._health and self._health.view)
        self._running: tuple[App, FleetEngine] | None = None
        self._health: Health | None = None
        self.metrics = Metrics("fleet", self._kafka_answers, self._collect)

    async def follow(self, app: App, engine: FleetEngine) -> None:
        """Show this app from now on."""
        self._running = app, engine
        self._health = Health(self._connection, lambda: engine.fleet.progress)
        try:
            await self._health.run()
        finally:
            await self._queries.suggestions.close()

    def site(self, token: str | None) -> web.Application:
        static = files("loopwarden.streams.fleet").joinpath("static").iterdir()
        pages = {f"/static/{file.name}": _page(file.name, file.read_bytes()) for file in static}
        pages["/static/rules.js"] = _page("rules.js", _rule_titles())
        pages["/"] = pages.pop("/static/index.html")
        public = pages | {"/healthz": _alive, "/readyz": self._ready, "/metrics": self.metrics.get}
        routes = self._queries.routes
        site = web.Application(middlewares=[_answering, guard(token, public)])
        site.add_routes(
            [
                *(web.get(path, handler) for path, handler in public.items()),
                *(web.get(f"/api/{name}", self._get(route)) for name, route in routes.items()),
                web.post("/api/pardon", self._pardon),
                web.post("/api/stop", self._stop),
                web.post("/api/review", self._review),
                web.post("/api/enforcement", self._enforcement),
            ]
        )
        return site

    def _kafka_answers(self) -> bool:
        if self._running is None or self._health is None:
            return False
        app, _ = self._running
        return not (app.watchdog.kafka_away or self._health.kafka_away)

    def _fleet(self) -> Fleet:
        """Raises while the figures would be wrong or out of date."""
        if not (self._running and self._kafka_answers()):
            raise Refusal(503, f"Kafka at {self._connection.broker} is not answering.")
        app, engine = self._running
        if app.ready and not engine.active:
            raise Refusal(503, "Another fleet app is at work; this one is standing by.")
        if not (app.ready and engine.caught_up):
            raise Refusal(503, "The fleet app is reading its state from Kafka.")
        return engine.fleet

    def _collect(self) -> Iterator[Metric]:
        """The fleet's figures are left out whenever the page would not show them."""
        if self._running:
            yield from of_the_app(*self._running)
        with suppress(Refusal):
            yield from of_the_fleet(self._fleet(), self._health and self._health.view)

    async def _ready(self, _: web.Request) -> web.Response:
        self._fleet()
        return json_response({"ready": True})

    def _get(self, route: Route) -> Handler:
        async def answer(request: web.Request) -> web.Response:
            query = query_of(dict(request.query))
            async with asyncio.timeout(_KAFKA_SECONDS):
                return json_response(await route(self._fleet(), query))

        return answer

    async def _pardon(self, request: web.Request) -> web.Response:
        return await _sent(publish(self._connection, [Pardon(**await _order(request))]))

    async def _stop(self, request: web.Request) -> web.Response:
        return await _sent(publish(self._connection, [Stop(**await _order(request))]))

    async def _review(self, request: web.Request) -> web.Response:
        body = await _body(request, _Review)
        stop = stop_named(self._fleet(), body.id)
        review = Review(
            session_id=stop.session_id,
            run_id=stop.decision.run_id,
            decision_id=body.id,
            stopped_at=stop.decision.at,
            verdict=body.verdict,
            reason=body.reason,
            ts=time.time(),
        )
        return await _sent(publish(self._connection, [review]))

    async def _enforcement(self, request: web.Request) -> web.Response:
        body = await _body(request, _Switch)
        return await _sent(switch(self._connection, body.paused, body.seconds))


async def _sent(sending: Awaitable[None]) -> web.Response:
    await asyncio.wait_for(sending, _KAFKA_SECONDS)
    return json_response({"sent": True})


@web.middleware
async def _answering(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Every error is JSON with an `error` fit to show."""
    try:
        response = await handler(request)
    except Refusal as refusal:
        response = json_response({"error": str(refusal)}, refusal.status)
    except (LoopwardenError, TimeoutError) as error:
        response = json_response({"error": str(error) or "Kafka is not answering."}, 503)
    except web.HTTPClientError as error:
        response = json_response({"error": (error.text or error.reason).strip()}, error.status)
        response.headers.update({k: v for k, v in error.headers.items() if k != "Content-Type"})
    response.headers.update(_HEADERS)
    return response


async def _order(request: web.Request) -> dict[str, Any]:
    return msgspec.structs.asdict(await _body(request, _SessionAction)) | {"id": token_hex(16)}


async def _body(request: web.Request, kind: type[Body]) -> Body:
    if request.content_type != "application/json":  # a cross-site form cannot send this type
        raise Refusal(415, "the body must have Content-Type application/json")
    try:
        return msgspec.json.decode(await request.read(), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Refusal(400, f"the body is not valid: {error}") from None


async def _alive(_: web.Request) -> web.Response:
    return json_response({"alive": True})


def _rule_titles() -> bytes:
    """A script that gives the page each strategy's title, as its rule declares it."""
    titles = {strategy: label.title for strategy, label in LABELS.items()}
    return b"export const RULE_TITLES = %s;\n" % msgspec.json.encode(titles)


def _page(name: str, content: bytes) -> Handler:
    async def serve(_: web.Request) -> web.Response:
        kind = _TYPES.get(PurePath(name).suffix)
        return web.Response(body=content, content_type=kind, charset="utf-8")

    return serve

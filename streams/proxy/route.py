"""One request, from the client to the upstream and back."""

import logging
from dataclasses import dataclass
from typing import NamedTuple

from aiohttp import ClientError, ClientResponse, web

from ...history.readers.content import amount, fields
from ...schemas.decisions import Decision
from ..gateway.bodies import decompressed, parse_json, read_as_sent
from ..gateway.hooks.dialect import explained
from ..web import Refusal, json_response
from .advice import with_advice
from .apis import Api, api_at
from .conversation import Conversation
from .enforcement import Enforcement, stop_reply, stop_text
from .exchange import Exchange, Reporting
from .model_request import ModelRequest
from .relay import cause_of, relay
from .replies import ErrorReader, EventReader, JsonReader, Reader
from .upstream import Upstream, ask_for_a_readable_reply, check_target, request_headers

log = logging.getLogger(__name__)

_REJECTED = (400, 422)


class _Checked(NamedTuple):
    exchange: Exchange | None = None  # None if the request passes unread
    stop: Decision | None = None
    text: bytes = b""  # of the body, decompressed
    advised: bytes | None = None  # that text, with advice


@dataclass(frozen=True)
class Route:
    upstream: Upstream
    enforcement: Enforcement
    reporting: Reporting
    agent: str | None

    async def handle(self, request: web.Request) -> web.StreamResponse:
        check_target(request)
        body = await read_as_sent(request)
        exchange, stop, text, advised = await self._check(request, body)
        if exchange and stop:
            return _stopped(request, exchange, stop)
        try:
            reply = await self._send(request, body, exchange, advised)
        except (ClientError, TimeoutError) as error:
            return _unreachable(exchange, error)
        may_end = exchange is not None and self._may_end(exchange, reply)
        reader = exchange and _reader(exchange, reply, text, may_end)
        del body, text, advised  # a stream may last for minutes
        return await relay(request, reply, reader, may_end)

    async def _check(self, request: web.Request, body: bytes) -> _Checked:
        if request.method != "POST" or not (api := api_at(request.path)):
            return _Checked()
        try:
            return await self._read(request, api, await decompressed(request, body))
        except Exception as error:
            if isinstance(error, Refusal) and error.status == 413:
                raise
            log.warning("A request could not be read, and passes unguarded", extra=cause_of(error))
            return _Checked()

    async def _read(self, request: web.Request, api: Api, raw: bytes) -> _Checked:
        body = fields(parse_json(raw))
        asked = ModelRequest.of(request, api, body, raw, self.agent)
        thread, news = await self.reporting.threads.follow(Conversation(body, api), asked.ids)
        exchange = Exchange(asked, thread, self.reporting)
        decision = await self.enforcement.check(exchange, news)
        if decision and decision.halts:
            return _Checked(exchange, stop=decision)
        if decision and api.list_name in body and not thread.begins_the_reply:
            return _Checked(exchange, None, raw, with_advice(raw, api, explained(decision)))
        return _Checked(exchange, None, raw)

    async def _send(
        self, request: web.Request, body: bytes, exchange: Exchange | None, advised: bytes | None
    ) -> ClientResponse:
        headers = request_headers(request)
        if exchange:
            ask_for_a_readable_reply(headers, exchange.request.is_streamed)
        if advised:
            plain = headers.copy()
            plain.popall("Content-Encoding", None)
            reply = await self.upstream.send(request, plain, advised)
            if reply.status not in _REJECTED:
                return reply
            reply.close()
            log.warning("The upstream refused a request with advice, which is sent again without")
        return await self.upstream.send(request, headers, body)

    def _may_end(self, exchange: Exchange, reply: ClientResponse) -> bool:
        is_plain = reply.headers.get("Content-Encoding", "identity") == "identity"
        is_wanted = self.enforcement.ends_degenerate_replies(exchange.request.ids.agent)
        return reply.status == 200 and _has_events(exchange, reply) and is_plain and is_wanted


def _has_events(exchange: Exchange, reply: ClientResponse) -> bool:
    """Some servers do not name the type."""
    is_json = reply.content_type == "application/json"
    return reply.content_type == "text/event-stream" or (
        exchange.request.is_streamed and not is_json
    )


def _reader(exchange: Exchange, reply: ClientResponse, body: bytes, may_end: bool) -> Reader | None:
    exchange.cost_usd = amount(reply.headers.get("X-LiteLLM-Response-Cost"))
    if reply.status >= 400:
        return ErrorReader(exchange, reply.status, body)
    if reply.status >= 300:
        return None
    return EventReader(exchange, may_end) if _has_events(exchange, reply) else JsonReader(exchange)


def _stopped(request: web.Request, exchange: Exchange, stop: Decision) -> web.Response:
    if exchange.thread.asks_for_a_summary:  # the client would put our reply in place of its history
        return json_response(error_body(stop_text(stop)), 400)
    return stop_reply(exchange, stop, exchange.request.api.sends_events(request.query))


def _unreachable(exchange: Exchange | None, error: Exception) -> web.Response:
    cause = getattr(error, "strerror", None) or type(error).__name__  # its text may hold a key
    log.warning("The upstream did not answer", extra={"why": cause})
    if exchange:
        exchange.report_failure(f"HTTP 502 {cause}")
    return json_response(error_body(f"Loopwarden's upstream did not answer: {cause}"), 502)


def error_body(message: object) -> object:
    """In a form that the SDKs of every API show."""
    return {"type": "error", "error": {"type": "loopwarden_error", "message": str(message)}}

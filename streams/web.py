"""What our HTTP servers share: listening, who may call them, and how they answer."""

import hmac
from collections.abc import AsyncGenerator, Container
from contextlib import asynccontextmanager
from ipaddress import ip_address
from typing import Any

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from ..schemas.errors import LoopwardenError


class Refusal(Exception):
    """A request that is answered with an error. `details` go into a JSON answer."""

    def __init__(self, status: int, message: str, **details: Any) -> None:
        super().__init__(message)
        self.status, self.details = status, details

    @property
    def headers(self) -> dict[str, str]:
        return {"Retry-After": "1"} if self.status == 503 else {}


def json_response(value: Any, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(value), status=status, content_type="application/json")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def require_token(host: str, token: str | None) -> None:
    if not token and not is_loopback(host):
        raise LoopwardenError(
            f"--host {host} is not a loopback address, so it needs --token or LOOPWARDEN_TOKEN"
        )


def guard(
    token: str | None, open_paths: Container[str] = (), header: str | None = None
) -> Middleware:
    """Ask for the token if there is one, and refuse other sites' pages in any case.

    The token is a bearer token, unless it has a `header` of its own.
    """

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in open_paths:
            return await handler(request)
        if token and (problem := _token_problem(request, token, header)):
            raise web.HTTPUnauthorized(text=f"{problem}\n", headers={"WWW-Authenticate": "Bearer"})
        if not token and not _is_local(request):
            raise web.HTTPForbidden(text="requests from other sites are refused\n")
        return await handler(request)

    return check


def _token_problem(request: web.Request, token: str, header: str | None) -> str | None:
    """A browser never adds this header by itself, so no other site's page can borrow it."""
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    bearer = credentials if scheme.lower() == "bearer" else ""
    given = request.headers.get(header, "") if header else bearer
    if not given.strip():
        form = f"{header}: TOKEN" if header else "Authorization: Bearer TOKEN"
        return f"no token was sent; this needs the header `{form}`"
    return None if hmac.compare_digest(ascii(given.strip()), ascii(token)) else "the token is wrong"


def _is_local(request: web.Request) -> bool:
    """A site can point its own name at 127.0.0.1, so the name in `Host` matters too."""
    name = request.host.rpartition(":")[0] if request.host[-1:] != "]" else ""
    own = f"{request.scheme}://{request.host}"
    return is_loopback((name or request.host).strip("[]")) and (
        request.headers.get("Origin", own) == own
    )


@asynccontextmanager
async def serving(
    app: web.Application, host: str, port: int, drain_seconds: float = 1
) -> AsyncGenerator[None]:
    """At the end it stops listening, and gives the requests under way `drain_seconds`."""
    runner = web.AppRunner(
        app, access_log=None, shutdown_timeout=drain_seconds, handler_cancellation=True
    )
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, backlog=1024).start()
        except OSError as error:
            raise LoopwardenError(f"cannot listen on {host}:{port}: {error.strerror}") from None
        yield
    finally:
        await runner.cleanup()

"""The one server that the proxy reaches, and the headers that pass to and from it."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from typing import Self

from aiohttp import ClientResponse, ClientSession, ClientTimeout, DummyCookieJar, TCPConnector, web
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from ..gateway.bodies import CODINGS
from ..web import Refusal

LONGEST_HEADER = 2**16  # bytes

_OF_ONE_CONNECTION = (
    *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"),
    *("te", "trailer", "transfer-encoding", "upgrade", "host", "expect"),
)
_CONNECT_SECONDS = 30.0  # how long a reply may take is up to the client


class Upstream:
    def __init__(self, url: str, session: ClientSession) -> None:
        self._base, self._session = str(URL(url).with_fragment(None)).rstrip("/"), session

    @classmethod
    @asynccontextmanager
    async def at(cls, url: str) -> AsyncGenerator[Self]:
        async with ClientSession(
            connector=TCPConnector(limit=0),
            timeout=ClientTimeout(sock_connect=_CONNECT_SECONDS),
            cookie_jar=DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            max_field_size=LONGEST_HEADER,
        ) as session:
            yield cls(url, session)

    async def send(
        self, request: web.Request, headers: CIMultiDict[str], body: bytes
    ) -> ClientResponse:
        """Returns once the reply's headers have come. A redirect is the client's to follow."""
        path = request.raw_path if request.raw_path[:1] == "/" else request.rel_url.raw_path_qs
        return await self._session.request(
            request.method,
            URL(self._base + path, encoded=True),
            headers=headers,
            data=body or None,
            allow_redirects=False,
        )


def check_target(request: web.Request) -> None:
    if ".." in request.path.replace("\\", "/").split("/"):
        raise Refusal(400, "the path has `..` in it, which could leave the upstream's URL")
    if request.headers.get("Upgrade", "").lower() == "websocket":
        raise Refusal(426, "WebSockets are not proxied; use HTTP")


def passed_on(headers: CIMultiDictProxy[str]) -> CIMultiDict[str]:
    dropped = {
        *_OF_ONE_CONNECTION,
        *headers.get("Connection", "").lower().replace(",", " ").split(),
    }
    return CIMultiDict(each for each in headers.items() if each[0].lower() not in dropped)


def request_headers(request: web.Request) -> CIMultiDict[str]:
    """Without our own. The length is that of the body that is sent."""
    headers = CIMultiDict[str]()
    spellings: dict[str, str] = {}  # of several that differ, aiohttp would send only the last
    for name, value in passed_on(request.headers).items():
        if not name.lower().startswith(("x-loopwarden-", "content-length")):
            headers.add(spellings.setdefault(name.lower(), name), value)
    return headers


def ask_for_a_readable_reply(headers: CIMultiDict[str], is_streamed: bool) -> None:
    """A stream must not be compressed at all, or it could not be ended."""
    readable = ("identity",) if is_streamed else CODINGS
    asked = [each.strip() for each in headers.get("Accept-Encoding", "identity").split(",")]
    kept = [each for each in asked if each.partition(";")[0].strip().lower() in readable]
    if kept != asked:
        headers["Accept-Encoding"] = ", ".join(kept) or "identity"

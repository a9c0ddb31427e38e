"""Blocking requests to the gateway, on the standard library's HTTP client."""

import socket
import ssl
import urllib.request
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from http.client import HTTPConnection, HTTPResponse, HTTPSConnection
from typing import Any, cast
from urllib.parse import SplitResult, quote, unquote, urlsplit

import orjson

from ..schemas.errors import LoopwardenError
from .background import look_up
from .connection import Connection
from .problems import Refused

_MOST_READ = 2**20  # bytes of an answer
_TRANSIENT = (408, 425, 429)  # besides those from 500 up
_OWN_HOST = ("localhost", "127.0.0.1", "::1")

Headers = Mapping[str, str | bytes]


class GatewayUnavailable(LoopwardenError):
    """The gateway cannot serve us now. Trying again later may help."""


class Unreachable(GatewayUnavailable):
    """No connection could be made."""


class Gateway:
    """One connection, which is kept open between requests. Only `interrupt` is for any thread."""

    def __init__(self, connection: Connection, timeout: float) -> None:
        self._connection, self._timeout = connection, timeout
        self._url = urlsplit(connection.url or "")
        self._proxy = _proxy_for(self._url)
        self._link: HTTPConnection | None = None
        self._socket: socket.socket | None = None
        self._is_https = self._url.scheme == "https"

    def request(
        self, method: str, route: str, headers: Headers, body: bytes | None = None
    ) -> HTTPResponse:
        """The answer, whatever its status. Read it to its end, or call `close`."""
        if self._link and self._link.sock:
            with suppress(ConnectionError, ssl.SSLEOFError):  # it was closed while idle
                return self._exchange(self._link, method, route, headers, body)
        return self._exchange(self._connect(), method, route, headers, body)

    def error_for(self, response: HTTPResponse, answer: Mapping[str, Any]) -> LoopwardenError:
        """Why a request did not get the answer that it should have."""
        status, place = response.status, self._connection.place
        if status >= 500 or status in _TRANSIENT:
            return GatewayUnavailable(f"it answered {status}: {answer['error']}")
        if status == 401:
            problem = "refused the token" if self._connection.token else "needs a token"
            return Refused(f"{place} {problem} (401). Check token= or LOOPWARDEN_TOKEN")
        detail = response.getheader("Location") or answer["error"]
        return Refused(f"{place} answered {status} ({detail}). Check url= or LOOPWARDEN_URL")

    def interrupt(self) -> None:
        """End the read that is under way."""
        if self._socket:
            with suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # beneath TLS, if any

    def close(self) -> None:
        if self._link:
            self._link.close()

    def _connect(self) -> HTTPConnection:
        self.close()
        peer = self._proxy or self._url
        address = peer.hostname or "", peer.port or (443 if peer.scheme == "https" else 80)
        if not self._is_https:
            link = HTTPConnection(*address, self._timeout)
        else:
            context = self._connection.ssl_context()
            link = HTTPSConnection(*address, timeout=self._timeout, context=context)
            if self._proxy:
                link.set_tunnel(
                    self._url.hostname or "", self._url.port or 443, _login(self._proxy)
                )
        cast(Any, link)._create_connection = _open_socket
        self._link = link
        try:
            link.connect()
        except ssl.SSLCertVerificationError as error:
            problem = f"{self._connection.place} is not trusted: {error.verify_message}"
            raise Refused(f"{problem}. Name its CA in LOOPWARDEN_TLS_CA") from None
        except OSError as error:
            cause = "connection refused" if isinstance(error, ConnectionRefusedError) else error
            via = f" (through the proxy {address[0]})" if self._proxy else ""
            raise Unreachable(f"{cause}{via}") from None
        self._socket = link.sock
        return link

    def _exchange(
        self,
        link: HTTPConnection,
        method: str,
        route: str,
        headers: Headers,
        body: bytes | None,
    ) -> HTTPResponse:
        target = quote(self._url.path.rstrip("/"), safe="/%:@=+,") + route
        sent: dict[str, str | bytes] = {"User-Agent": "loopwarden-client", **headers}
        if token := self._connection.token:
            sent["Authorization"] = f"Bearer {token.strip()}".encode()
        if self._proxy and not self._is_https:
            target, sent = f"http://{self._url.netloc}{target}", sent | _login(self._proxy)
        with suppress(ConnectionError, ssl.SSLEOFError):  # a refusal may not wait for the body
            link.request(method, target, body, sent)
        return link.getresponse()


def read_answer(response: HTTPResponse) -> dict[str, Any]:
    """The answer's JSON object. It always has an `error`, which is otherwise its text."""
    text = response.read(_MOST_READ)
    is_page = response.headers.get_content_type() == "text/html"
    plain = {"error": "a web page" if is_page else text[:300].decode(errors="replace").strip()}
    with suppress(orjson.JSONDecodeError, TypeError):
        return plain | orjson.loads(text)
    return plain


def _open_socket(address: tuple[str, int], timeout: float, _source: object) -> socket.socket:
    """As `socket.create_connection`, with a look-up that a fork waits for."""
    *others, last = look_up(socket.getaddrinfo, *address, 0, socket.SOCK_STREAM)
    for *_, found in others:
        with suppress(OSError):
            return socket.create_connection((str(found[0]), address[1]), timeout)
    return socket.create_connection((str(last[-1][0]), address[1]), timeout)


def _proxy_for(url: SplitResult) -> SplitResult | None:
    """By the variables alone: on macOS, asking the system crashes a forked child."""
    variables = cast(Any, urllib.request)
    proxy: str | None = variables.getproxies_environment().get(url.scheme)
    if not proxy or url.hostname in _OWN_HOST or variables.proxy_bypass_environment(url.netloc):
        return None
    return urlsplit(proxy if "://" in proxy else f"http://{proxy}")


def _login(proxy: SplitResult) -> dict[str, str]:
    if proxy.username is None:
        return {}
    login = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
    return {"Proxy-Authorization": f"Basic {b64encode(login).decode()}"}

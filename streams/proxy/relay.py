"""Passes the upstream's reply to the client as it comes, and a copy to a reader."""

import logging
import zlib
from collections.abc import Callable

from aiohttp import ClientError, ClientResponse, web

from ...history.readers.files import zstd
from ..web import Refusal
from .exchange import Exchange
from .replies import Reader
from .upstream import passed_on

log = logging.getLogger(__name__)


async def relay(
    request: web.Request, reply: ClientResponse, reader: Reader | None
) -> web.StreamResponse:
    """However this ends, so does the request to the upstream."""
    headers, copy = passed_on(reply.headers), _Copy(reader, reply, request.client_max_size)
    if reader and reader.may_end:
        headers.popall("Content-Length", None)
    response = web.StreamResponse(status=reply.status, reason=reply.reason, headers=headers)
    exchange = reader.exchange if reader else None
    try:
        async with reply:
            await response.prepare(request)
            while not copy.is_finished:
                data = await reply.content.readany()
                if exchange and exchange.has_peers:
                    await _write_once_shared(response, copy.feed(data), exchange)
                elif reader and reader.may_end_within(len(data)):
                    await response.write(copy.feed(data))
                else:
                    await response.write(data)
                    copy.feed(data)
    except (ClientError, ConnectionError):
        if request.transport:  # so that the client does not take what it has got for whole
            request.transport.close()
    finally:
        copy.finish(is_whole=False)
    return response


async def _write_once_shared(response: web.StreamResponse, data: bytes, exchange: Exchange) -> None:
    """The reply's last byte lets the client go on, perhaps to another proxy."""
    if exchange.is_unshared:
        await response.write(data[:-1])
        await exchange.wait_until_shared()
        data = data[-1:]
    await response.write(data)


class _Copy:
    """Whatever goes wrong in reading a reply, it still reaches the client."""

    def __init__(self, reader: Reader | None, reply: ClientResponse, most_bytes: int) -> None:
        self.is_finished = False
        self._reader, self._content, self._most_bytes = reader, reply.content, most_bytes
        self._decompress = _decompressor(reply.headers.get("Content-Encoding", "").lower())

    def feed(self, data: bytes) -> bytes:
        """Returns what the client is to get."""
        ending = None
        try:
            if self._reader and data:
                ending = self._reader.feed(self._decompress(data, self._most_bytes))
                if len(self._reader.unread) > self._most_bytes:
                    raise Refusal(413, "it is over the limit for a body")
        except Exception as error:
            self._give_up(error)
        if ending or self._content.at_eof():
            self.finish(is_whole=not ending)
        return ending or data

    def finish(self, is_whole: bool) -> None:
        reader, self._reader, self.is_finished = self._reader, None, True
        try:
            if reader:
                reader.finish(is_whole)
        except Exception as error:
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        self._reader = None
        log.warning("A reply could not be read, and is not counted", extra=cause_of(error))


def _decompressor(coding: str) -> Callable[[bytes, int], bytes]:
    if coding == "zstd":
        return zstd.ZstdDecompressor().decompress
    if coding in ("gzip", "deflate"):
        return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress  # which takes both
    return lambda data, _: data


def cause_of(error: Exception) -> dict[str, str]:
    """For the log. The message of any error but our own may quote a prompt or a key."""
    return {"why": str(error) if isinstance(error, Refusal) else type(error).__name__}

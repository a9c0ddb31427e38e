"""Reading a request's body, and refusing it."""

import asyncio
import gzip
import io
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable
from typing import Any, TypeVar

import orjson
from aiohttp import web

from ...history.readers.values import Damaged
from ..web import Refusal

T = TypeVar("T")

KAFKA_TIMEOUT = 5.0  # seconds; an OpenTelemetry exporter waits for 10
_SMALL = 2**14  # bytes


async def read_body(request: web.Request) -> bytes:
    """Decompressed here: aiohttp would go on past the limit, and take a cut stream for whole."""
    limit = request.client_max_size
    encoding = request.headers.get("Content-Encoding", "identity").lower()
    if encoding not in ("identity", *_DECOMPRESSORS):
        raise Refusal(415, f"the Content-Encoding is {encoding!r:.40}; expected gzip or deflate")
    try:
        body = await request.read()
        if encoding in _DECOMPRESSORS:
            body = await asyncio.to_thread(_DECOMPRESSORS[encoding], body, limit + 1)
        if len(body) <= limit:
            return body
    except web.HTTPRequestEntityTooLarge:
        pass
    except (web.RequestPayloadError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise Refusal(400, f"the body is damaged: {error}") from None
    raise Refusal(413, f"the body is over {limit / 2**20:g} MiB, counted after decompression")


def _gunzip(body: bytes, most: int) -> bytes:
    return gzip.GzipFile(fileobj=io.BytesIO(body)).read(most)


def _inflate(body: bytes, most: int) -> bytes:
    stream = zlib.decompressobj()
    text = stream.decompress(body, most)
    if len(text) < most and not stream.eof:
        raise EOFError("it ends before its compressed data does")
    return text


_DECOMPRESSORS = {"gzip": _gunzip, "deflate": _inflate}


def parse_json(text: bytes) -> Any:
    """Also accepts what Python and JavaScript write but JSON forbids: NaN, lone surrogates."""
    text = text.removeprefix(BOM_UTF8)
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        if isinstance(value := Damaged("", text).salvage(), Damaged):
            place = f"line {error.lineno}, column {error.colno}"
            raise Refusal(400, f"not valid JSON: {error.msg} at {place}") from None
        return value


async def in_thread_if_large(body: bytes, work: Callable[[], T]) -> T:
    """Work on a large body in a thread, so that hooks are answered meanwhile."""
    return work() if len(body) <= _SMALL else await asyncio.to_thread(work)

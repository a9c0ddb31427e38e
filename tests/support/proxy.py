"""A reverse proxy before a gateway, with faults that a test scripts."""

import asyncio
from contextlib import suppress

import aiohttp
from aiohttp import web

from loopwarden.client.background import Background
from loopwarden.streams.broker import free_port


class Proxy:
    """Each of `faults` befalls one POST: a status, "hang", or "cut" after the gateway has it."""

    def __init__(self, upstream, prefix="", tls=None, max_bytes=2**30):
        self.port, self.faults, self.seen = free_port(), [], []
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}{prefix}"
        self.streams_allowed, self.resumes = True, True
        self._upstream, self._prefix, self._tls, self._max_bytes = upstream, prefix, tls, max_bytes
        self._streams = set()

    def __enter__(self):
        self._thread = Background("proxy", self._serve)
        self._thread.start()
        return self

    def __exit__(self, *error):
        self._thread.stop(60)

    def cut_streams(self):
        """End the streams of decisions, and allow no other until `streams_allowed` is set."""
        self.streams_allowed = False

        async def cut():
            for transport in self._streams:
                transport.abort()

        asyncio.run_coroutine_threadsafe(cut(), self._thread.loop).result()

    async def _serve(self):
        app = web.Application(client_max_size=self._max_bytes)
        app.router.add_route("*", self._prefix + "/{route:.*}", self._forward)
        runner = web.AppRunner(app, shutdown_timeout=0.01, handler_cancellation=True)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", self.port, ssl_context=self._tls).start()
            await asyncio.Future()
        finally:
            await runner.cleanup()

    async def _forward(self, request):
        self.seen.append(request)
        body, fault = await request.read(), None
        if request.method == "GET":
            self._streams.add(request.transport)
            fault = None if self.streams_allowed else 502
        elif self.faults:
            fault = self.faults.pop(0)
        if isinstance(fault, int):
            return web.Response(status=fault)
        if fault == "hang":
            await asyncio.Future()
        dropped = ("Host", *(() if self.resumes else ("Last-Event-ID",)))
        headers = {name: value for name, value in request.headers.items() if name not in dropped}
        url = f"{self._upstream}/{request.match_info['route']}"
        async with aiohttp.request(request.method, url, data=body, headers=headers) as answer:
            if fault == "cut":
                request.transport.abort()
            response = web.StreamResponse(status=answer.status)
            response.content_type = answer.content_type
            with suppress(ConnectionError, aiohttp.ClientError):
                await response.prepare(request)
                async for chunk in answer.content.iter_any():
                    await response.write(chunk)
        return response

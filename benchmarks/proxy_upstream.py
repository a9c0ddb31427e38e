"""The model behind the proxy's benchmark. It parses no request: it is told how to answer.

`PUT /mode/NAME` sets that, and `GET /report` tells of the long replies since.
"""

import asyncio
import random
import sys
import time
from dataclasses import dataclass, field

from aiohttp import web
from xxhash import xxh3_64

from benchmarks.proxy_traffic import PATH, Completion, new_call, words

STREAMS, CHUNKS, SECONDS = 500, 1000, 20
NUMBER = "X-Stream"  # a header that names a long reply in the report


@dataclass
class Tally:
    """What one end saw of the long replies."""

    open: int = 0
    most_open: int = 0
    digests: dict[str, str] = field(default_factory=dict)  # of a request and its reply

    def begin(self) -> None:
        self.open += 1
        self.most_open = max(self.most_open, self.open)

    def end(self, number: str, digest: xxh3_64) -> None:
        self.open -= 1
        self.digests[number] = digest.hexdigest()


class Model:
    def __init__(self) -> None:
        self._mode, self._tally = "streamed", Tally()
        self._all_have_come = asyncio.Barrier(STREAMS)

    async def set_mode(self, request: web.Request) -> web.Response:
        self._mode, self._tally = request.match_info["name"], Tally()
        return web.json_response(self._mode)

    async def report(self, _: web.Request) -> web.Response:
        return web.json_response(vars(self._tally))

    async def answer(self, request: web.Request) -> web.StreamResponse:
        if self._mode in ("long", "held"):
            return await self._answer_at_length(request)
        async for _ in request.content.iter_any():
            pass
        if self._mode == "whole":
            body = Completion().whole(new_call())
            return web.Response(body=body, content_type="application/json")
        response = await _event_stream(request)
        for event in Completion().events(new_call()):
            await response.write(event)
        return response

    async def _answer_at_length(self, request: web.Request) -> web.StreamResponse:
        digest, completion = xxh3_64(await request.content.read()), Completion()
        if self._mode == "held":
            await self._all_have_come.wait()
        response = await _event_stream(request)

        async def write(event: bytes) -> None:
            digest.update(event)
            await response.write(event)

        self._tally.begin()
        await write(completion.delta({"role": "assistant", "content": ""}))
        started = time.monotonic()
        for number in range(1, CHUNKS + 1):
            await asyncio.sleep(started + SECONDS * number / CHUNKS - time.monotonic())
            await write(completion.delta({"content": " " + " ".join(words(random.randint(1, 2)))}))
        await write(b"".join(completion.ending("stop")))
        self._tally.end(request.headers[NUMBER], digest)
        return response


async def _event_stream(request: web.Request) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    return response


def main() -> None:
    app, model = web.Application(), Model()
    app.router.add_post(PATH, model.answer)
    app.router.add_put("/mode/{name}", model.set_mode)
    app.router.add_get("/report", model.report)
    port = int(sys.argv[1])
    web.run_app(app, host="127.0.0.1", port=port, backlog=STREAMS, access_log=None, print=None)


if __name__ == "__main__":
    main()

"""A new proxy's memory while it relays many long replies at once. It needs Linux's /proc."""

import asyncio
import re
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

from aiohttp import ClientSession, TCPConnector
from xxhash import xxh3_64

from benchmarks.proxy_latency import KB, MB, first_byte_ms
from benchmarks.proxy_rig import Server, loopwarden_proxy
from benchmarks.proxy_traffic import HEADERS, PATH, Agent
from benchmarks.proxy_upstream import NUMBER, STREAMS, Tally

MODES = {"long": "Headers at once", "held": "Headers held until all have come"}


class Memory(NamedTuple):
    most_open: int
    intact: int  # streams whose request and reply both arrived byte for byte
    seconds: float
    cpu_seconds: float
    rest_mb: float
    peak_mb: float


async def _stream_all(url: str, bodies: list[bytes]) -> Tally:
    """A stream counts as open from the first byte of its reply's body to the last."""
    tally = Tally()

    async def stream(session: ClientSession, number: str, body: bytes) -> None:
        async with session.post(url, data=body, headers=HEADERS | {NUMBER: number}) as reply:
            digest = xxh3_64(body)
            digest.update(await reply.content.readany())
            tally.begin()
            async for data in reply.content.iter_any():
                digest.update(data)
            tally.end(number, digest)

    async with ClientSession(connector=TCPConnector(limit=0), raise_for_status=True) as session:
        await asyncio.gather(*(stream(session, str(n), body) for n, body in enumerate(bodies)))
    return tally


def _peak_megabytes(server: Server) -> float:
    status = Path(f"/proc/{server.popen.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024 / MB


def measure_memory(broker: str, upstream: Server, mode: str) -> Memory:
    agents = [Agent(200 * KB) for _ in range(STREAMS)]
    with loopwarden_proxy(broker, upstream, agents) as proxy:
        rest = proxy.megabytes()
        upstream.ask("/mode/streamed", "PUT")
        with closing(HTTPConnection("127.0.0.1", proxy.port, timeout=60)) as link:
            for agent in agents:  # their openings, so that the proxy knows each last reply
                first_byte_ms(link, agent)
        bodies = [agent.request() for agent in agents]
        upstream.ask(f"/mode/{mode}", "PUT")
        started, cpu_before = time.monotonic(), proxy.cpu_seconds()
        got = asyncio.run(_stream_all(proxy.url + PATH, bodies))
        seconds, cpu_seconds = time.monotonic() - started, proxy.cpu_seconds() - cpu_before
        sent = Tally(**upstream.ask("/report"))
        most_open = min(sent.most_open, got.most_open)
        intact = len(sent.digests.items() & got.digests.items())
        if (most_open, intact) != (STREAMS, STREAMS):
            raise RuntimeError(f"of {STREAMS} streams, {most_open} were open, {intact} intact")
        return Memory(most_open, intact, seconds, cpu_seconds, rest, _peak_megabytes(proxy))

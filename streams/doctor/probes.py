"""Sends probes along the paths that events take, and waits for the workers' answers."""

# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false
# pyright: reportUnknownArgumentType=false

import asyncio
import time
from contextlib import suppress
from secrets import token_hex

import aiohttp

from ...client.connection import Connection
from ...client.kafka import consumer, partitions_of, publish
from ...client.routing import partition_of
from ...schemas.decisions import Decision
from ...schemas.errors import InvalidDecision
from ...schemas.events import PROBE_PREFIX, Probe
from ...schemas.text import printable
from ...schemas.wire import decode_decision, encode
from ..gateway.refusals import DOCTOR_USER_AGENT
from .checks import Check

_START_ONE = "Check --url, or start one with `loopwarden gateway`"
_ADVICE = {
    400: "A gateway or worker of an earlier release knows no probe: upgrade it",
    401: "Give the gateway's token in LOOPWARDEN_TOKEN, here and wherever agents and hooks run",
    403: "A gateway that has no token takes requests only by a loopback name",
    503: "Look at the gateway's log",
}


def new_probe() -> Probe:
    return Probe(session_id=PROBE_PREFIX + token_hex(8))


async def probe_partitions(
    connection: Connection, partitions: int, seconds: float
) -> dict[int, Decision]:
    """The answers that came in time, by partition."""
    probes: dict[int, Probe] = {}
    while len(probes) < partitions:
        probe = new_probe()
        probes[partition_of(probe.session_id.encode(), partitions)] = probe
    awaited = {probe.session_id.encode(): number for number, probe in probes.items()}
    answers: dict[int, Decision] = {}
    async with consumer(connection) as control:
        ends = await control.end_offsets(await partitions_of(control, connection.topics.control))
        for partition, end in ends.items():
            control.seek(partition, end)
        await publish(connection, probes.values())
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while len(answers) < partitions:
                    if (record := await control.getone()).key in awaited:
                        answers[awaited[record.key]] = decode_decision(record.value or b"")
    return answers


async def probe_gateway(url: str, token: str | None, probe: Probe, seconds: float) -> Check:
    """Post the probe as an agent would, and hear its answer as an orchestrator would."""
    headers = {"User-Agent": DOCTOR_USER_AGENT}
    headers |= {"Authorization": f"Bearer {token.strip()}"} if token else {}
    try:
        async with (
            asyncio.timeout(seconds),
            aiohttp.ClientSession(headers=headers, raise_for_status=_refuse) as http,
        ):
            took = await _round_trip(http, url.rstrip("/"), probe)
        return Check("gateway", "ok", f"A probe through {url} was answered in {took * 1e3:.0f} ms")
    except _Refused as refused:
        status, text = refused.args
        advice = _ADVICE.get(status, "Is that the address of a Loopwarden gateway?")
        return Check("gateway", "problem", f"{url} answered {status}: {text}", advice)
    except TimeoutError:
        text = f"A probe through {url} was not answered in {seconds:g} s"
        advice = "It needs a worker on its topics, and no proxy that buffers `/v1/decisions`"
        return Check("gateway", "problem", text, advice)
    except (aiohttp.ClientError, InvalidDecision, ValueError) as error:
        cause = printable(str(error), 200)
        return Check("gateway", "problem", f"Cannot reach the gateway {url}: {cause}", _START_ONE)


class _Refused(Exception):
    """Its arguments are the status and the answer's text."""


async def _refuse(response: aiohttp.ClientResponse) -> None:
    if response.status != 200:
        text = (await response.content.read(1000)).decode(errors="replace")
        raise _Refused(response.status, printable(text, 200))


async def _round_trip(http: aiohttp.ClientSession, url: str, probe: Probe) -> float:
    """The seconds from sending the probe to hearing its answer."""
    (await http.get(f"{url}/healthz")).release()  # says why, where the stream would only wait
    async with http.get(f"{url}/v1/decisions", params={"session_id": probe.session_id}) as stream:
        sent_at = 0.0
        async for line in stream.content:
            if line.startswith(b"event: ready"):
                sent_at = time.monotonic()
                (await http.post(f"{url}/v1/events", data=encode(probe))).release()
            elif line.startswith(b"data: "):
                decode_decision(line.removeprefix(b"data: "))
                return time.monotonic() - sent_at
    raise aiohttp.ServerDisconnectedError("the stream of decisions ended")

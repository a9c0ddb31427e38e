"""From the start of a request to the first byte of its reply's body, on a kept-alive connection."""

import random
import statistics
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from http.client import HTTPConnection
from typing import NamedTuple

from benchmarks.proxy_rig import Server, litellm_proxy, loopwarden_proxy
from benchmarks.proxy_traffic import HEADERS, PATH, Agent, LongPrompts

DIRECT, OURS, LITELLM = "Direct", "Loopwarden", "LiteLLM"
KB, MB = 10**3, 10**6

_WARM_UP = 5  # requests of each row that are not timed, the opening among them
_GAP_SECONDS, _GAP_SECONDS_PER_MB = 0.01, 0.01  # for what a proxy does after its reply


@dataclass(frozen=True)
class Case:
    name: str
    size: int
    share: float = 1  # of the requests asked for
    is_streamed: bool = True
    has_history: bool = True

    def agent(self) -> Agent:
        return Agent(self.size, self.is_streamed) if self.has_history else LongPrompts(self.size)


CASES = (
    Case("2 KB", 2 * KB),
    Case("200 KB", 200 * KB),
    ONE_MB := Case("1 MB", MB, share=1 / 2),
    FIVE_MB := Case("5 MB", 5 * MB, share=1 / 4),
    Case("200 KB, one prompt", 200 * KB, has_history=False),
    Case("200 KB, not streamed", 200 * KB, is_streamed=False),
)


class Times(NamedTuple):
    """In milliseconds."""

    count: int
    p50: float
    p99: float


Latencies = dict[Case, dict[str, Times]]


def first_byte_ms(link: HTTPConnection, agent: Agent) -> float:
    body = agent.request()
    started = time.perf_counter()
    link.request("POST", PATH, body, HEADERS)
    reply = link.getresponse()
    first = reply.read(1)
    seconds = time.perf_counter() - started
    whole = first + reply.read()
    if reply.status != 200 or reply.will_close or reply.getheader("X-Loopwarden-Decision"):
        raise RuntimeError(f"a request got {reply.status} {reply.getheaders()} {whole!r:.500}")
    agent.read(whole)
    return seconds * 1000


def _compare(servers: dict[str, Server], agents: dict[str, Agent], count: int) -> dict[str, Times]:
    """The order changes in each round, so that none always follows the same other."""
    samples = {name: list[float]() for name in servers}
    with ExitStack() as stack:
        links = {
            name: stack.enter_context(closing(HTTPConnection("127.0.0.1", server.port, timeout=60)))
            for name, server in servers.items()
        }
        for _ in range(_WARM_UP + count):
            for name in random.sample([*servers], len(servers)):
                samples[name].append(first_byte_ms(links[name], agents[name]))
                time.sleep(_GAP_SECONDS + _GAP_SECONDS_PER_MB * agents[name].size / MB)
    return {name: _times(samples[name][_WARM_UP:]) for name in servers}


def _times(samples: list[float]) -> Times:
    cuts = statistics.quantiles(samples, n=100, method="inclusive")
    return Times(len(samples), cuts[49], cuts[98])


def measure_latency(broker: str, upstream: Server, litellm: str | None, count: int) -> Latencies:
    judged, latencies = list[Agent](), Latencies()
    with ExitStack() as stack:
        ours = stack.enter_context(loopwarden_proxy(broker, upstream, judged))
        servers = {DIRECT: upstream, OURS: ours}
        if litellm:
            servers[LITELLM] = stack.enter_context(litellm_proxy(litellm, upstream))
        for case in CASES:
            upstream.ask("/mode/streamed" if case.is_streamed else "/mode/whole", "PUT")
            agents = {name: case.agent() for name in servers}
            judged.append(agents[OURS])
            latencies[case] = _compare(servers, agents, round(count * case.share))
    return latencies

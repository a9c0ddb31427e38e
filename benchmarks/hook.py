"""A hook's round trip through a real gateway, beside a server that only answers `{}`.

Each request opens a new connection, as a CLI's hook does. Kafka and a worker are running, and
the run fails unless Kafka has every call in the end.
"""

import argparse
import multiprocessing
import statistics
import subprocess
import time
import uuid
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection

import orjson
from aiohttp import web

from benchmarks.worker_rig import (
    LOOPWARDEN,
    flags,
    local_broker,
    new_topics,
    print_table,
    values,
    wait_until,
)
from loopwarden.streams.broker import free_port
from loopwarden.streams.gateway.hooks.dialect import curl

TARGET_MS = 50
PATH = "/v1/hooks/claude-code"
CLIS_AT_ONCE = 8

Send = Callable[[int, bytes], None]


def serve_bare(port: int) -> None:
    async def answer(request: web.Request) -> web.Response:
        await request.read()
        return web.json_response({})

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    web.run_app(app, host="127.0.0.1", port=port, access_log=None, print=None)


@contextmanager
def running(*arguments: str) -> Generator[None]:
    with subprocess.Popen([*LOOPWARDEN, *arguments, "--log-level", "error"]) as process:
        try:
            yield
        finally:
            process.kill()


def status(port: int, method: str, path: str, body: bytes | None = None) -> int | None:
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as link:
        try:
            link.request(method, path, body, {"Content-Type": "application/json"})
            return link.getresponse().status
        except ConnectionError:
            return None


def by_http(port: int, body: bytes) -> None:
    if (code := status(port, "POST", PATH, body)) != 200:
        raise RuntimeError(f"the hook was answered with {code}")


def by_curl(port: int, body: bytes) -> None:
    command = curl(f"http://127.0.0.1:{port}{PATH}", with_token=False, kind="after_call")
    subprocess.run(command, shell=True, input=body, capture_output=True, check=True)


def payload(hook: str, number: int) -> bytes:
    """A healthy call by one of a hundred sessions, with 2 kB of output."""
    fields = {
        "session_id": f"session-{number % 100}",
        "hook_event_name": hook,
        "tool_name": "Bash",
        "tool_input": {"command": f"pytest tests/test_{number}.py", "description": "Run tests"},
        "tool_use_id": uuid.uuid4().hex,
    }
    if hook == "PostToolUse":
        lines = (f"tests/test_{number}.py::test_case_{case} PASSED\n" for case in range(50))
        fields["tool_response"] = {"stdout": "".join(lines), "stderr": ""}
    return orjson.dumps(fields)


def percentiles(send: Send, port: int, hook: str, count: int, at_once: int) -> tuple[float, float]:
    """The median and the 99th percentile, in milliseconds."""

    def timed(number: int) -> float:
        body, started = payload(hook, number), time.perf_counter()
        send(port, body)
        return (time.perf_counter() - started) * 1000

    with ThreadPoolExecutor(at_once) as threads:
        cuts = statistics.quantiles(threads.map(timed, range(count)), n=100)
    return cuts[49], cuts[98]


def compare(
    ports: tuple[int, int], name: str, send: Send, hook: str, count: int, at_once: int = 1
) -> list[str]:
    bare, ours = (percentiles(send, port, hook, count, at_once) for port in ports)
    times = (f"{milliseconds:.1f}" for milliseconds in (*bare, *ours))
    return [name, *times, f"{ours[1] / bare[1]:.1f}×", "yes" if ours[1] <= TARGET_MS else "no"]


def measure(bare_port: int, count: int) -> list[list[str]]:
    port = free_port()
    row = partial(compare, (bare_port, port))
    with local_broker() as broker:
        connection = new_topics(broker.address)
        with (
            running("worker", *flags(connection)),
            running("gateway", "--port", str(port), *flags(connection)),
        ):
            wait_until(lambda: status(port, "GET", "/healthz") == 200, "the gateway")
            status(port, "POST", "/v1/events", b'{"type": "stop", "session_id": "probe"}')
            wait_until(lambda: values(connection, connection.topics.control), "the worker")
            row("to warm Kafka up", by_http, "PostToolUse", count)
            rows = [
                row("Before a tool", by_http, "PreToolUse", count),
                row("After a tool", by_http, "PostToolUse", count),
                row(f"After, {CLIS_AT_ONCE} at once", by_http, "PostToolUse", count, CLIS_AT_ONCE),
                row("After, through curl", by_curl, "PostToolUse", count // 4),
            ]
            sent, topic = 3 * count + count // 4 + 1, connection.topics.events
            wait_until(lambda: len(values(connection, topic)) == sent, "every event", 60)
            broker.kill()
            wait_until(lambda: status(port, "GET", "/healthz") == 503, "the gateway to notice")
            return [*rows, row("After, Kafka away", by_http, "PostToolUse", count)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=1000, help="for each row")
    count, bare_port = parser.parse_args().requests, free_port()
    bare = multiprocessing.Process(target=serve_bare, args=(bare_port,), daemon=True)
    bare.start()
    wait_until(lambda: status(bare_port, "GET", "/"), "the bare server")
    header = ["Hook (ms)", "Bare p50", "Bare p99", "Gateway p50", "Gateway p99", "p99 ratio"]
    print_table([*header, f"p99 ≤ {TARGET_MS} ms"], measure(bare_port, count))


if __name__ == "__main__":
    main()

"""What emitting a tool call costs the agent, compared with only serialising it to JSON.

python -m benchmarks.emit [--calls 2000] [--broker HOST:PORT]
"""

import argparse
import json
import logging
import socket
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from statistics import median, quantiles

from benchmarks.worker_rig import local_broker, new_topics, print_table
from loopwarden.client.connection import Connection
from loopwarden.client.emitter import Emitter
from loopwarden.client.scrub import Scrubber

Emit = Callable[[str, object, object], object]
Timing = tuple[str, float, float, float]

PAUSE_SECONDS = 0.001  # between calls, so that the sending thread runs as it would beside an agent
SIZES = {"2 KB": 2_000, "100 KB": 100_000}


def output_of(call: int, size: int) -> str:
    line = "tests/test_orders.py::test_total_{} PASSED in 0.{}s\n"
    return "".join(line.format(call + n, n) for n in range(size // 50))[:size]


def measure(emit: Emit, outputs: list[str], settle: Callable[[], object]) -> tuple[float, ...]:
    """In µs: the median and 99th percentile of a call, and all threads' processor time for one."""
    times: list[float] = []
    cpu = time.process_time()
    for call, output in enumerate(outputs):
        args = {"command": f"pytest tests/test_orders.py -k total_{call}", "timeout": 120}
        started = time.perf_counter()
        emit("bash", args, output)
        times.append((time.perf_counter() - started) * 1e6)
        time.sleep(PAUSE_SECONDS)
    settle()
    cpu = (time.process_time() - cpu) * 1e6 / len(outputs)
    return median(times), quantiles(times, n=100)[-1], cpu


def baseline() -> Emit:
    kept: deque[str] = deque(maxlen=100)

    def emit(tool: str, args: object, output: object) -> None:
        event = {"session_id": "s", "ts": time.time(), "tool": tool, "args": args, "output": output}
        kept.append(json.dumps(event))

    return emit


def rows(up: Connection, away: Connection, outputs: list[str]) -> Iterator[Timing]:
    yield "Baseline: `json.dumps` into a list", *measure(baseline(), outputs, lambda: None)
    for name, private in (("Emitter", False), ("Emitter, private", True)):
        with Emitter(up, scrubber=Scrubber(private=private)) as emitter:
            session = emitter.session()
            session.start()
            emitter.flush(60)
            yield name, *measure(session.tool_call, outputs, lambda: emitter.flush(120))
            assert emitter.stats.sent == len(outputs) + 1, emitter.stats
    with Emitter(away, max_events=10) as emitter:
        found = measure(emitter.session().tool_call, outputs, lambda: None)
        yield "Emitter, Kafka away and buffer full", *found


def main() -> None:
    parser = argparse.ArgumentParser(description="Time an emit from the agent's side.")
    parser.add_argument("--calls", type=int, default=2000)
    parser.add_argument("--broker", help="use this Kafka, and start none")
    options = parser.parse_args()
    logging.getLogger("loopwarden").setLevel(logging.ERROR)
    with ExitStack() as stack:
        up = new_topics(options.broker or stack.enter_context(local_broker()).address)
        silent = stack.enter_context(socket.socket())
        silent.bind(("127.0.0.1", 0))
        away = Connection(broker=f"127.0.0.1:{silent.getsockname()[1]}")
        for label, size in SIZES.items():
            calls = options.calls if size < 10_000 else options.calls // 10
            found = [*rows(up, away, [output_of(call, size) for call in range(calls)])]
            print_table(
                (
                    f"{label} outputs",
                    "Median µs",
                    "× baseline",
                    "p99 µs",
                    "Processor µs, all threads",
                ),
                [
                    (name, f"{mid:.1f}", f"{mid / found[0][1]:.2f}", f"{p99:,.0f}", f"{cpu:,.0f}")
                    for name, mid, p99, cpu in found
                ],
            )


if __name__ == "__main__":
    main()

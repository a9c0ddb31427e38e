"""From an event sent to its decision received, at 1,000 events a second over 2,000 sessions.

python -m benchmarks.worker_latency [--seconds 45]
"""

import argparse
import gc
import statistics
import time
from collections.abc import Callable
from functools import partial
from itertools import islice

from benchmarks import worker_traffic
from benchmarks.worker_rig import (
    Process,
    Receiver,
    Sender,
    Worker,
    local_broker,
    new_topics,
    peer,
    print_table,
)
from loopwarden.client.connection import Connection

RATE, SESSIONS = 1000, 2000
WARM_UP_SECONDS = 10  # for the JIT compiler of the broker's JVM


def measure(
    address: str, start: Callable[[Connection], Process], runs: list[worker_traffic.Run], count: int
) -> list[float]:
    """The delay of each decision, in milliseconds."""
    connection, events = new_topics(address), worker_traffic.fleet(runs, SESSIONS)
    sender, receiver = Sender(connection), Receiver(connection)
    sent: dict[tuple[str, int], float] = {}
    delays: list[float] = []
    with start(connection) as process:
        for event in islice(events, 20 * SESSIONS):  # so that sessions have their histories
            sender.send(event)
        receiver.wait_for(sender.mark(), process)
        began, skipped = time.perf_counter(), WARM_UP_SECONDS * RATE
        for number, event in enumerate(islice(events, skipped + count)):
            if number >= skipped:
                sent[event["session_id"], event["seq"]] = time.perf_counter()
            sender.send(event)
            while time.perf_counter() < began + number / RATE:
                decision = receiver.poll(0.001)
                if decision and (at := sent.get((decision["session_id"], decision["seq"]))):
                    delays.append((time.perf_counter() - at) * 1000)
    return delays


def main() -> None:
    parser = argparse.ArgumentParser(description="Time decisions under a steady load.")
    parser.add_argument("--seconds", type=int, default=45, help="for each of the two")
    count = parser.parse_args().seconds * RATE
    kind, runs = worker_traffic.runs()
    gc.disable()  # our own pauses are not what is measured
    with local_broker() as broker:
        bare = measure(broker.address, partial(peer, "bare"), runs, count)
        worker = measure(broker.address, Worker, runs, count)
    floor, ours = (statistics.quantiles(each, n=100)[49::49] for each in (bare, worker))
    ratios = (f"{mine / theirs:.1f}×" for mine, theirs in zip(ours, floor, strict=True))
    print_table(
        (f"{RATE:,} events/s of {kind} runs", "Decisions", "p50, ms", "p99, ms"),
        [
            ("Bare aiokafka, nothing durable", len(bare), *(f"{ms:.1f}" for ms in floor)),
            ("Worker, with checkpoints and totals", len(worker), *(f"{ms:.1f}" for ms in ours)),
            ("Ratio", "", *ratios),
        ],
    )


if __name__ == "__main__":
    main()

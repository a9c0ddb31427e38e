"""How fast one worker clears a backlog, beside the same core on plain Faust and plain aiokafka.

python -m benchmarks.worker_backlog [--events 60000] [--rounds 3]
"""

import argparse
import signal
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from statistics import median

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

Start = Callable[[Connection], Process]

FAUST, BARE = "Unmodified Faust, a table write per event", "Bare aiokafka, nothing durable"
ALONE, WITH_TOTALS = "Worker, `--no-totals`", "Worker, with fleet totals and patterns"
CONTENDERS: dict[str, Start] = {
    FAUST: partial(peer, "faust"),
    BARE: partial(peer, "bare"),
    ALONE: lambda to: Worker(to, "--session-timeout", "60", "--no-totals"),
    WITH_TOTALS: lambda to: Worker(to, "--session-timeout", "60"),
}


def measure(address: str, start: Start, events: worker_traffic.Run) -> tuple[float, float]:
    """Events a second, and processor seconds an event. Starting up counts in neither."""
    connection = new_topics(address)
    sender, receiver = Sender(connection, linger_ms=20), Receiver(connection)
    with start(connection) as process:
        receiver.wait_for(sender.mark(), process)
        process.popen.send_signal(signal.SIGSTOP)
        for event in events:
            sender.send(event)
        marks = sender.mark()
        began, cpu_before = time.perf_counter(), process.cpu_seconds()
        process.popen.send_signal(signal.SIGCONT)
        receiver.wait_for(marks, process)
        seconds, cpu = time.perf_counter() - began, process.cpu_seconds() - cpu_before
    return len(events) / seconds, cpu / len(events)


def medians(
    address: str, contenders: dict[str, Start], events: worker_traffic.Run, rounds: int
) -> dict[str, list[float]]:
    """The contenders alternate, so that load on the machine affects them equally."""
    found: dict[str, list[tuple[float, float]]] = {name: [] for name in contenders}
    for name in [*contenders] * rounds:
        found[name].append(measure(address, contenders[name], events))
    return {name: [*map(median, zip(*each, strict=True))] for name, each in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description="Clear a backlog in four ways.")
    parser.add_argument("--events", type=int, default=60_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    kind, runs = worker_traffic.runs()
    events = [*islice(worker_traffic.fleet(runs, 2000), options.events)]
    with local_broker() as broker:
        found = medians(broker.address, CONTENDERS, events, options.rounds)
    faust, bare = found[FAUST][0], found[BARE][0]
    title = f"{len(events):,} events of {kind} runs, median of {options.rounds}"
    print_table(
        (title, "Events/s", "Processor µs an event", "× Faust", "× bare"),
        (
            (name, f"{rate:,.0f}", f"{cpu * 1e6:.0f}", f"{rate / faust:.1f}", f"{rate / bare:.2f}")
            for name, (rate, cpu) in found.items()
        ),
    )


if __name__ == "__main__":
    main()

"""What the proxy adds to a model's first byte, beside LiteLLM's, and its memory with many streams.

Kafka and a worker are running. The run fails unless Kafka has every call and turn in the end,
and none was warned or stopped.
"""

import argparse
import shutil
from collections.abc import Iterator

from benchmarks.proxy_latency import (
    DIRECT,
    FIVE_MB,
    KB,
    LITELLM,
    MB,
    ONE_MB,
    OURS,
    Case,
    Latencies,
    measure_latency,
)
from benchmarks.proxy_memory import MODES, Memory, measure_memory
from benchmarks.proxy_rig import model_server
from benchmarks.proxy_upstream import CHUNKS, STREAMS
from benchmarks.worker_rig import local_broker, print_table

TARGET_MS, TARGET_MB = 5, 300
LINEAR_WITHIN = 1.25  # to allow for noise; a quadratic cost would give 5
FEWEST_REQUESTS, MOST_REQUESTS = 10, 1500  # a longer session would near the circuit breaker

Target = tuple[str, str, bool | None]  # what is wanted, what was measured, whether that meets it


def added(latencies: Latencies, case: Case, name: str) -> float:
    return latencies[case][name].p50 - latencies[case][DIRECT].p50


def added_per_mb(latencies: Latencies, case: Case, name: str) -> float:
    return added(latencies, case, name) * MB / case.size


def print_times(latencies: Latencies) -> None:
    header = [f"{name} {cut}" for name in latencies[ONE_MB] for cut in ("p50", "p99")]
    rows = []
    for case, times in latencies.items():
        cells = (f"{ms:.1f}" for each in times.values() for ms in (each.p50, each.p99))
        rows.append([case.name, times[DIRECT].count, *cells])
    print_table(["To the first byte, ms", "Requests", *header], rows)


def print_added(latencies: Latencies) -> None:
    def cells(case: Case, name: str) -> list[str]:
        p99 = latencies[case][name].p99 - latencies[case][DIRECT].p99
        per_mb = f"{added_per_mb(latencies, case, name):.1f}" if case.size >= 200 * KB else ""
        return [f"{added(latencies, case, name):.1f}", f"{p99:.1f}", per_mb]

    names = [name for name in latencies[ONE_MB] if name != DIRECT]
    header = [f"{name} {cut}" for name in names for cut in ("p50", "p99", "p50 per MB")]
    rows = ([case.name, *(c for name in names for c in cells(case, name))] for case in latencies)
    print_table(["Added to a direct call, ms", *header], rows)


def print_memory(memories: dict[str, Memory]) -> None:
    title = f"Requests of 200 KB, replies of {CHUNKS:,} chunks"
    header = ["Open at once", "Byte for byte", "Seconds", "Processor seconds"]
    rows = ([name, *(f"{value:.0f}" for value in memory)] for name, memory in memories.items())
    print_table([title, *header, "MB at rest", "MB at most"], rows)


def targets(latencies: Latencies, memories: dict[str, Memory]) -> Iterator[Target]:
    for case in (case for case in latencies if case.size == 200 * KB):
        ours = added(latencies, case, OURS)
        yield f"{case.name}: ≤ {TARGET_MS} ms added at p50", f"{ours:.1f} ms", ours <= TARGET_MS
        wanted = f"{case.name}: no more than LiteLLM adds"
        if LITELLM in latencies[case]:
            theirs = added(latencies, case, LITELLM)
            yield wanted, f"{ours:.1f} ms, {theirs:.1f} ms", ours <= theirs
        else:
            yield wanted, "", None
    small, large = (added_per_mb(latencies, case, OURS) for case in (ONE_MB, FIVE_MB))
    wanted = f"Linear: ms per MB at 5 MB ≤ {LINEAR_WITHIN}× that at 1 MB"
    yield wanted, f"{large / small:.2f}×", large <= small * LINEAR_WITHIN
    for name, memory in memories.items():
        wanted = f"{STREAMS} streams in under {TARGET_MB} MB: {name.lower()}"
        yield wanted, f"{memory.peak_mb:.0f} MB", memory.peak_mb < TARGET_MB


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--litellm", metavar="COMMAND", help="the path of LiteLLM's command")
    parser.add_argument("--requests", type=int, default=200, help="for each row; fewer from 1 MB")
    arguments = parser.parse_args()
    if arguments.litellm and not shutil.which(arguments.litellm):
        parser.error(f"--litellm: {arguments.litellm} is not a command")
    if not FEWEST_REQUESTS <= arguments.requests <= MOST_REQUESTS:
        parser.error(f"--requests must be from {FEWEST_REQUESTS} to {MOST_REQUESTS}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    if not arguments.litellm:
        print("LiteLLM is left out: pass --litellm to compare with it.\n", flush=True)
    with local_broker() as broker, model_server() as upstream:
        latencies = measure_latency(broker.address, upstream, arguments.litellm, arguments.requests)
        print_times(latencies)
        print_added(latencies)
        memories = {MODES[mode]: measure_memory(broker.address, upstream, mode) for mode in MODES}
    print_memory(memories)
    verdicts = {True: "yes", False: "no", None: "not run"}
    rows = ([wanted, found, verdicts[met]] for wanted, found, met in targets(latencies, memories))
    print_table(["Target", "Measured", "Met"], rows)


if __name__ == "__main__":
    main()

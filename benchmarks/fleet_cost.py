"""What the fleet's totals and patterns cost a worker that is clearing a backlog.

python -m benchmarks.fleet_cost [--events 60000] [--rounds 5]
"""

import argparse
from itertools import islice

from benchmarks import worker_traffic
from benchmarks.worker_backlog import ALONE, CONTENDERS, WITH_TOTALS, medians
from benchmarks.worker_rig import local_broker, print_table


def main() -> None:
    parser = argparse.ArgumentParser(description="Clear one backlog with and without totals.")
    parser.add_argument("--events", type=int, default=60_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    kind, runs = worker_traffic.runs()
    events = [*islice(worker_traffic.fleet(runs, 2000), options.events)]
    workers = {name: CONTENDERS[name] for name in (ALONE, WITH_TOTALS)}
    with local_broker() as broker:
        (rate, cpu), (ours, our_cpu) = medians(
            broker.address, workers, events, options.rounds
        ).values()
    title = f"{len(events):,} events of {kind} runs, median of {options.rounds}"
    print_table(
        (title, "Events/s", "Events a processor second"),
        [
            (ALONE, f"{rate:,.0f}", f"{1 / cpu:,.0f}"),
            (WITH_TOTALS, f"{ours:,.0f}", f"{1 / our_cpu:,.0f}"),
            ("Throughput given up", f"{1 - ours / rate:.1%}", f"{1 - cpu / our_cpu:.1%}"),
        ],
    )


if __name__ == "__main__":
    main()

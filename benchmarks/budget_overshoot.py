"""How far a scope spends past a budget across sessions, when its agents obey their stops.

python -m benchmarks.budget_overshoot [--trials 10]
"""

import argparse
import secrets
import statistics
import tempfile
import time
from itertools import count
from pathlib import Path

from benchmarks.worker_rig import (
    LOOPWARDEN,
    Process,
    Receiver,
    Sender,
    Worker,
    flags,
    local_broker,
    new_topics,
    print_table,
    wait_until,
)

SESSIONS, TURN_USD, CAP_USD = 100, 0.01, 5.0  # each session takes one turn a second
POLICY = f'[budgets.tenants]\nlabel = "tenant"\nmax_cost_usd = {CAP_USD}\nper = "day"\n'


def trial(sender: Sender, receiver: Receiver, tenant: str) -> tuple[float, float]:
    """The dollars spent past the cap, and the seconds from reaching it to the first stop."""
    names = [f"{tenant}-{number}" for number in range(SESSIONS)]
    stopped: dict[str, float] = {}
    turns, reached_at, began = 0, 0.0, time.perf_counter()
    for slot in count():
        if len(stopped) == SESSIONS:
            break
        if (name := names[slot % SESSIONS]) not in stopped:
            fields = {"cost_usd": TURN_USD, "labels": {"tenant": tenant}}
            sender.send({"type": "model_turn", "session_id": name, **fields})
            if (turns := turns + 1) == round(CAP_USD / TURN_USD):
                reached_at = time.perf_counter()
        while time.perf_counter() < began + slot / SESSIONS:
            if (decision := receiver.poll(0.001)) and decision["action"] == "stop":
                stopped[decision["session_id"]] = time.perf_counter()
    return turns * TURN_USD - CAP_USD, min(stopped.values()) - reached_at


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the overshoot of a shared budget.")
    parser.add_argument("--trials", type=int, default=10)
    trials = parser.parse_args().trials
    with local_broker() as broker, tempfile.TemporaryDirectory() as folder:
        (policy := Path(folder, "policy.toml")).write_text(POLICY)
        connection = new_topics(broker.address)
        sender, receiver = Sender(connection), Receiver(connection)
        with (
            Worker(connection, "--policy", str(policy)) as worker,
            Process(*LOOPWARDEN, "fleet", *flags(connection)) as fleet,
        ):
            wait_until(lambda: worker.ready() and '"Ready"' in fleet.log(), "the services")
            results = [trial(sender, receiver, secrets.token_hex(4)) for _ in range(trials)]
    titles = "Dollars past the cap", "Seconds to the first stop"
    rows = [
        (title, f"{statistics.median(values):.2f}", f"{max(values):.2f}")
        for title, values in zip(titles, zip(*results, strict=True), strict=True)
    ]
    print_table(("", "Median", "Worst"), rows)


if __name__ == "__main__":
    main()

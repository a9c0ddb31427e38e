"""Runs traffic through several workers, breaks things, and compares the outcome with replay.

    python -m benchmarks.chaos [--faults 120] [--seed 1]

The seed fixes the traffic, the faults and their order. Where each fault strikes is up to timing.
"""

import argparse
import asyncio
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import orjson

from benchmarks import worker_traffic
from benchmarks.worker_rig import (
    LOOPWARDEN,
    Sender,
    Worker,
    flags,
    local_broker,
    new_topics,
    print_table,
    values,
    wait_until,
)
from loopwarden.streams.broker import LocalBroker
from loopwarden.streams.status import read_lag

PARTITIONS, SESSION_TIMEOUT, IDLE_SECONDS = 6, 4, 4
# The eager preset makes many decisions. Ticks are sent and sessions expire while the faults go on.
POLICY = f"""
preset = "eager"
idle_seconds = {IDLE_SECONDS}
[defaults.silence]
warn_seconds = 2
"""
FAULTS = (
    "kill_worker",
    "terminate_worker",
    "freeze_worker",
    "scale_out",
    "scale_in",
    "restart_broker",
    "start_worker_before_broker",
    "outlast_expiry",
)


@dataclass
class Outcome:
    faults: Counter[str]
    events: int
    decisions: int
    lost: list[bytes]
    wrong: list[bytes]  # a duplicate that differs from its original is one of these
    duplicates: int


class Chaos:
    """Each of FAULTS is a method. A worker that exits unasked, or hangs, raises an error."""

    def __init__(self, broker: LocalBroker, seed: int, cleanup: ExitStack) -> None:
        self.broker, self.rng, self.cleanup = broker, random.Random(seed), cleanup
        self.connection = new_topics(broker.address, PARTITIONS)
        self.policy = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "policy.toml")
        self.policy.write_text(POLICY)
        self.workers: list[Worker] = []

    def scale_out(self) -> None:
        if len(self.workers) == 3:
            self.scale_in()
        options = ("--policy", str(self.policy), "--session-timeout", str(SESSION_TIMEOUT))
        worker = Worker(self.connection, *options, "--checkpoint-seconds", "1")
        self.workers.append(self.cleanup.enter_context(worker))

    def scale_in(self) -> None:
        if len(self.workers) == 1:
            self.scale_out()
        self._end_one(signal.SIGTERM)

    def kill_worker(self) -> None:
        self._end_one(signal.SIGKILL)
        self.scale_out()

    def terminate_worker(self) -> None:
        self._end_one(signal.SIGTERM)
        self.scale_out()

    def freeze_worker(self) -> None:
        if len(self.workers) == 1:
            self.scale_out()
        self.settle()
        frozen = self.rng.choice(self.workers).popen
        frozen.send_signal(signal.SIGSTOP)
        time.sleep(SESSION_TIMEOUT + self.rng.uniform(2, 4))
        frozen.send_signal(signal.SIGCONT)

    def restart_broker(self) -> None:
        self.rng.choice((self.broker.stop, self.broker.kill))()
        self.broker.start()

    def start_worker_before_broker(self) -> None:
        self.broker.stop()
        self.scale_out()
        wait_until(lambda: "Waiting for Kafka" in self.workers[-1].log(), "a worker to say so")
        self.broker.start()

    def outlast_expiry(self) -> None:
        while self.workers:
            self._end_one(self.rng.choice((signal.SIGTERM, signal.SIGKILL)))
        time.sleep(2 * IDLE_SECONDS)
        self.scale_out()
        self.scale_out()

    def settle(self) -> None:
        wait_until(lambda: all(worker.ready() for worker in self.workers), "the workers")

    def _end_one(self, how: signal.Signals) -> None:
        worker = self.workers.pop(int(self.rng.random() * len(self.workers)))
        wait_until(lambda: worker.ready() or worker.log(), "a worker to start")
        worker.popen.send_signal(how)
        if worker.popen.wait(60) != (0 if how == signal.SIGTERM else -how):
            raise RuntimeError(f"a worker exited with {worker.popen.returncode}:\n{worker.log()}")

    def drain(self) -> None:
        """End with no worker running, and the log judged to its end, ticks and copies included."""
        while True:
            self.settle()
            wait_until(self._caught_up, "the backlog to be judged", 300)
            while self.workers:
                self._end_one(signal.SIGTERM)
            if self._caught_up():
                return
            self.scale_out()

    def _caught_up(self) -> bool:
        return not any(each.lag for each in asyncio.run(read_lag(self.connection)))

    def compare(self, faults: Counter[str], events: int) -> Outcome:
        replay = (*LOOPWARDEN, "replay", "--from-topic", "--json", "--policy", str(self.policy))
        printed = subprocess.run(
            (*replay, *flags(self.connection)), capture_output=True, check=True
        )
        expected = set(printed.stdout.splitlines())
        published = values(self.connection, self.connection.topics.control)
        lost, wrong = sorted(expected - {*published}), sorted({*published} - expected)
        duplicates = len(published) - len({orjson.loads(each)["id"] for each in published})
        return Outcome(faults, events, len(expected), lost, wrong, duplicates)


class Traffic(threading.Thread):
    """Steady events. A few have no key, and now and then enforcement is paused for a moment."""

    def __init__(self, sender: Sender, runs: list[worker_traffic.Run], rate: int, seed: int):
        super().__init__(daemon=True)
        self._sender, self._rate, self._rng = sender, rate, random.Random(seed)
        self._events = worker_traffic.fleet(runs, rate // 4, seed)
        self._over = threading.Event()
        self.sent = 0

    def run(self) -> None:
        while not self._over.wait(0.05):
            for _ in range(self._rate // 20):
                event = next(self._events)
                self._sender.send(event, keyed=not event["session_id"].endswith("77"))
                self.sent += 1
            if self._rng.random() < 0.05:
                pause = {"session_id": "*", "type": "hold", "kind": "pause", "seconds": 0.5}
                self._sender.send(pause, partition=self._rng.randrange(PARTITIONS))

    def finish(self) -> None:
        self._over.set()
        self.join()
        self._sender.flush()


def run(runs: list[worker_traffic.Run], faults: int, seed: int, rate: int = 200) -> Outcome:
    """Every kind of fault comes once, in a shuffled order, before any comes again."""
    rng = random.Random(seed)
    plan = [fault for _ in range(faults) for fault in rng.sample(FAULTS, len(FAULTS))][:faults]
    with local_broker() as broker, ExitStack() as cleanup:
        chaos = Chaos(broker, seed, cleanup)
        chaos.scale_out()
        chaos.scale_out()
        traffic = Traffic(Sender(chaos.connection), runs, rate, seed)
        traffic.start()
        try:
            chaos.settle()
            for number, fault in enumerate(plan, 1):
                print(f"{number}/{faults} {fault}", file=sys.stderr, flush=True)
                getattr(chaos, fault)()
                if rng.random() < 0.7:  # else the next one strikes during the rebalance
                    chaos.settle()
                time.sleep(rng.uniform(0, 2))
            traffic.finish()
            chaos.drain()
        except Exception:
            print(*(worker.log()[-4000:] for worker in chaos.workers), sep="\n", file=sys.stderr)
            raise
        return chaos.compare(Counter(plan), traffic.sent)


def main() -> int:
    parser = argparse.ArgumentParser(description="Break workers and their broker under load.")
    parser.add_argument("--faults", type=int, default=16, help="each takes about 7 s")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    kind, runs = worker_traffic.runs()
    found = run(runs, arguments.faults, arguments.seed)
    print_table(("Fault", "Times"), ((f.replace("_", " "), found.faults[f]) for f in FAULTS))
    header = (f"Events of {kind} runs", "Decisions", "Lost", "Wrong", "Identical duplicates")
    counts = found.events, found.decisions, len(found.lost), len(found.wrong), found.duplicates
    print_table(header, [[f"{count:,}" for count in counts]])
    for label, decisions in (("lost", found.lost), ("wrong", found.wrong)):
        for decision in decisions[:10]:
            print(label, decision.decode(), file=sys.stderr)
    return 1 if found.lost or found.wrong else 0


if __name__ == "__main__":
    sys.exit(main())

"""Events for the worker's benchmarks: recorded runs where there are some, else invented ones."""

import gzip
import os
import random
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import orjson

Run = list[dict[str, Any]]

CORPUS = Path(os.environ.get("LOOPWARDEN_DATA", Path(__file__).parents[2] / "shared")) / "corpus"


def runs() -> tuple[str, list[Run]]:
    """What kind of runs these are, and the runs."""
    if not CORPUS.is_dir():
        return "invented", invented(500)
    found: dict[str, Run] = {}
    for path in sorted(CORPUS.glob("*.events.jsonl.gz")):
        for event in map(orjson.loads, gzip.decompress(path.read_bytes()).splitlines()):
            found.setdefault(event["session_id"], []).append(event)
    return "recorded", [*found.values()]


def invented(how_many: int, seed: int = 0) -> list[Run]:
    """Runs with events of about 2.5 KB. One in three falls into a cycle of up to three calls."""
    rng = random.Random(seed)
    words = ["".join(rng.choices("etaoinshrdlucmfw", k=rng.randint(2, 9))) for _ in range(3000)]

    def call() -> dict[str, Any]:
        return {
            "agent": "coder",
            "tool": rng.choice(("bash", "read", "search")),
            "args": {"query": " ".join(rng.choices(words, k=5))},
            "output": " ".join(rng.choices(words, k=rng.randint(10, 700))),
        }

    def run(number: int) -> Run:
        calls = [call() for _ in range(rng.randint(2, 20))]
        if number % 3 == 0:
            calls += [call() for _ in range(rng.randint(1, 3))] * rng.randint(3, 9)
        return [{"session_id": f"run-{number}", "seq": n, **each} for n, each in enumerate(calls)]

    return [run(number) for number in range(how_many)]


def fleet(runs: list[Run], at_once: int, seed: int = 0) -> Iterator[dict[str, Any]]:
    """The events of `at_once` sessions, interleaved at random. Each that ends is replaced."""
    rng, numbers = random.Random(seed), count()

    def session() -> Iterator[dict[str, Any]]:
        while True:
            name = f"session-{next(numbers)}"
            yield from (event | {"session_id": name} for event in rng.choice(runs))

    sessions = [session() for _ in range(at_once)]
    while True:
        yield next(rng.choice(sessions))

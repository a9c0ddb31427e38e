"""Times the fleet app and `report` with a history that is nearly empty, and with one at its limits.

python -m benchmarks.fleet_history
"""

import asyncio
import random
import subprocess
import time
from collections.abc import Iterator

import msgspec

from benchmarks.fleet_dashboard import FleetApp, milliseconds
from benchmarks.worker_rig import (
    LOOPWARDEN,
    flags,
    local_broker,
    new_topics,
    print_table,
    wait_until,
)
from loopwarden.client.connection import Connection
from loopwarden.client.kafka import producer
from loopwarden.schemas import ToolCall
from loopwarden.streams.faust_adapter import Row
from loopwarden.streams.fleet.breakdown import Breakdown
from loopwarden.streams.fleet.evidence import TEXT_CHARS, packed
from loopwarden.streams.fleet.rows import StoredItem
from loopwarden.streams.fleet.stops import EVIDENCE_EVENTS, MAX_BYTES, StopRecord
from loopwarden.streams.fleet.timeline import Logged, event_steps
from loopwarden.streams.fleet.totals import HISTORY_SECONDS, HOUR, MAX_HOUR_BYTES, Hour
from loopwarden.streams.stats.figures import Figures
from loopwarden.streams.stats.reports import Cell
from loopwarden.streams.stats.summaries import DecisionSummary

DICE = random.Random(1)
WORDS = ("test", "failed", "error", "file", "line", "import", "module", "found", "assert", "value")


def stop_at(at: float) -> StopRecord:
    """Seven different calls, and then one five times."""
    name, texts = DICE.randbytes(16).hex(), [" ".join(DICE.choices(WORDS, k=60)) for _ in range(8)]
    calls = [ToolCall(session_id=name, tool="bash", args=text[:40], output=text) for text in texts]
    calls += calls[-1:] * (EVIDENCE_EVENTS - len(calls))
    reason = f"Exact repeat: bash({texts[-1][:40]}) called 5 times in a row: {texts[-1][:80]}"
    about = "stop", "exact_repeat", reason, (7, 8, 9, 10, 11), False, True, "#1"
    decision = DecisionSummary(name, at, 11, *about)
    events = [Logged.of(n, at, call, TEXT_CHARS) for n, call in enumerate(calls)]
    evidence = packed(event_steps(events, {n: n for n in range(len(calls))}, [decision]))
    before = Figures(0.5, 9000, len(calls))
    return StopRecord(
        decision, name, 0, "coder", at, at, before, outcome="stopped", evidence=evidence
    )


def hour_at(start: int) -> Hour:
    def table(kind: str) -> dict[str, Figures]:
        return {f"{kind}-{n}": Figures(DICE.random(), 10**6, 1000, 500, 10) for n in range(300)}

    tables = table("agent"), table("tool"), table("model"), {"tenant": table("tenant")}
    return Hour(start, Breakdown(Cell(calls=1000), *tables).within(MAX_HOUR_BYTES))


def history(share: float, now: float) -> Iterator[StoredItem]:
    """That share of the hours and of the room for stops."""
    for age in range(1, int(share * HISTORY_SECONDS / HOUR) + 1):
        yield StoredItem(1, 0, hour=hour_at((int(now) // HOUR - age) * HOUR))
    room = share * MAX_BYTES
    while True:
        stop = stop_at(now - DICE.random() * (HISTORY_SECONDS - HOUR))
        if (room := room - len(msgspec.msgpack.encode(stop))) < 0:
            return
        yield StoredItem(1, 0, stop=stop)


async def store(connection: Connection, share: float) -> int:
    """Returns the number of bytes."""
    size = 0
    async with producer(connection, linger_ms=50) as kafka:
        for item in history(share, time.time()):
            row = Row.of(0, item.name, -1, None, "benchmark", msgspec.msgpack.encode(item))
            await kafka.send(connection.topics.fleet_changelog, row.stored, row.key, 0)
            size += len(row.key) + len(row.stored)
        await kafka.flush()
    return size


def measure(address: str, share: float) -> dict[str, str]:
    connection = new_topics(address)
    subprocess.run(
        [*LOOPWARDEN, "topics", "--create", *flags(connection)], check=True, capture_output=True
    )
    size, began = asyncio.run(store(connection, share)), time.perf_counter()
    with FleetApp(connection) as fleet:
        wait_until(lambda: fleet.get("overview"), "the fleet app", 600)
        start, month = time.perf_counter() - began, f"span={HISTORY_SECONDS}"
        found = {
            "Stops": f"{fleet.get('stops')['count']:,}",
            "Stored": f"{size / 1e6:.0f} MB",
            "From a start to the whole page": f"{start:.1f} s",
            "A month's figures, the first time": milliseconds(
                lambda _: fleet.get(f"overview?{month}"), 1
            ),
            "After that": milliseconds(lambda _: fleet.get(f"overview?{month}")),
            "A page of the review queue": milliseconds(lambda _: fleet.get("stops?review=none")),
            "A month's savings": milliseconds(lambda _: fleet.get(f"savings?{month}")),
            "Memory": f"{fleet.megabytes():.0f} MB",
        }
    began, report = time.perf_counter(), [*LOOPWARDEN, "report", "--since", "30d", "--json"]
    subprocess.run([*report, *flags(connection)], check=True, capture_output=True)
    return found | {"`report --since 30d`": f"{time.perf_counter() - began:.1f} s"}


def main() -> None:
    with local_broker() as broker:
        few, many = (measure(broker.address, share) for share in (0.01, 1.0))
    header = "History", "A hundredth of its limits", "At its limits"
    print_table(header, ((name, few[name], many[name]) for name in few))


if __name__ == "__main__":
    main()

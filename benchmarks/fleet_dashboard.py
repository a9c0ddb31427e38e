"""Times the fleet app's responses, outage holds and restart, at 1,000 and 100,000 live sessions.

python -m benchmarks.fleet_dashboard [--sessions 100000]
"""

import argparse
import time
from collections.abc import Callable
from http.client import HTTPConnection
from statistics import median
from typing import Any

import orjson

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
from loopwarden.client.connection import Connection
from loopwarden.streams.broker import free_port

FEW = 1000


class FleetApp(Process):
    def __init__(self, connection: Connection) -> None:
        self._port = free_port()
        super().__init__(*LOOPWARDEN, "fleet", *flags(connection), "--port", str(self._port))

    def get(self, path: str) -> Any:
        """None while it is not ready."""
        link = HTTPConnection("127.0.0.1", self._port, timeout=60)
        try:
            link.request("GET", f"/api/{path}")
            response = link.getresponse()
            return orjson.loads(response.read()) if response.status == 200 else None
        except ConnectionError:
            return None
        finally:
            link.close()

    def wait_for(self, sessions: int) -> None:
        def known() -> bool:
            return (view := self.get("overview")) and view["sessions"]["known"] >= sessions

        wait_until(known, f"{sessions} sessions to show", 600)


def populate(sender: Sender, sessions: int) -> None:
    """Twenty agents and thirty tools. One session in twenty is stuck, and has been stopped."""
    for number in range(sessions):
        call = {"agent": f"agent-{number % 20}", "tool": f"tool-{number % 30}", "cost_usd": 0.01}
        call |= {"session_id": f"session-{number}", "args": {"path": "a.py"}, "output": "text"}
        for _ in range(1 if number % 20 else 5):
            sender.send(call)
    sender.flush()


def milliseconds(action: Callable[[int], object], times: int = 15) -> str:
    def timed(turn: int) -> float:
        began = time.perf_counter()
        assert action(turn)
        return (time.perf_counter() - began) * 1000

    return f"{median(map(timed, range(times))):.0f} ms"


def hold_seconds(connection: Connection, sender: Sender, worker: Process) -> float:
    """From the 50th failure to the `escalate`, which is sent once the holds are in the log."""
    receiver = Receiver(connection)
    receiver.wait_for(sender.mark(), worker)
    failure = {"tool": "search", "status": "error", "output": "503 Service Unavailable"}
    for number in range(50):
        sender.send(failure | {"session_id": f"failing-{number}"})
    began = time.perf_counter()
    receiver.wait_for({"*"}, worker)
    return time.perf_counter() - began


def measure(address: str, sessions: int) -> dict[str, str]:
    connection = new_topics(address)
    sender = Sender(connection, linger_ms=5)
    with Worker(connection) as worker, FleetApp(connection) as fleet:
        populate(sender, sessions)
        fleet.wait_for(sessions)
        found = {
            "The page's figures": milliseconds(lambda _: fleet.get("overview")),
            "Their size": f"{len(orjson.dumps(fleet.get('overview'))) / 1000:.0f} KB",
            "A search": milliseconds(lambda _: fleet.get("search?q=session-7")),
            "A timeline": milliseconds(lambda n: fleet.get(f"session?id=session-{20 * n}")),
            "From an outage to its hold": f"{hold_seconds(connection, sender, worker):.2f} s",
            "Memory": f"{fleet.megabytes():.0f} MB",
        }
        fleet.popen.terminate()
        fleet.popen.wait()
    began = time.perf_counter()
    with FleetApp(connection) as fleet:
        fleet.wait_for(sessions)
        return found | {"From a restart to the whole page": f"{time.perf_counter() - began:.1f} s"}


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the fleet app at two sizes.")
    parser.add_argument("--sessions", type=int, default=100_000)
    sizes = FEW, parser.parse_args().sessions
    with local_broker() as broker:
        few, many = (measure(broker.address, size) for size in sizes)
    header = "The fleet app", *(f"{size:,} sessions" for size in sizes)
    print_table(header, ((name, few[name], many[name]) for name in few))


if __name__ == "__main__":
    main()

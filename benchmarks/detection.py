"""Accuracy and speed beside the peers on PyPI: `python -m benchmarks.detection`."""

import gzip
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import orjson
from msgspec.structs import replace

from benchmarks.detection_peers import GUARDS, loopwarden, quick_edit_distance
from loopwarden.detectors import Warden
from loopwarden.detectors.classify.facts import classify
from loopwarden.history.outcomes import read_labels
from loopwarden.history.scoring import Score
from loopwarden.schemas import Policy, ToolCall, decode_event
from tests.support.data import DATA

FILES = sorted((DATA / "corpus").glob("*.events.jsonl.gz"))
ENDLESS = {"warn": 10**6, "stop": 10**6, "escalate": 10**6}
UNTIMED = ("Loopwarden `eager`", "Loopwarden `cautious`", "A cap of 40 calls")


def table(title, header, rows):
    print(f"\n### {title}\n")
    for row in (header, ["---", *["--:"] * (len(header) - 1)], *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def best_of(times, work):
    def seconds():
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return min(seconds() for _ in range(times))


def first_stop(guard, events):
    """The index of the event that stops the run."""
    return next((index for index, stops in enumerate(guard(events)) if stops), None)


def outcomes(guard, runs, labels):
    """For each source, its runs as (success, calls, calls after the stop)."""
    sources = defaultdict(list)
    for name, events in runs.items():
        label, stop = labels[name], first_stop(guard, events)
        is_call = [type(event) is ToolCall for event in events]
        after = 0 if stop is None else sum(is_call[stop + 1 :])
        sources[label.source].append((label.outcome == "success", sum(is_call), after))
    return sources


def score(*sources):
    total = Score()
    for source in sources:
        for run in source:
            total.add(*run)
    return total


def recorded(corpus):
    """The events of each run, and the runs' labels."""
    runs = defaultdict(list)
    for path in sorted((DATA / corpus).glob("*.events.jsonl.gz")):
        for event in map(decode_event, gzip.decompress(path.read_bytes()).splitlines()):
            runs[event.session_id].append(event)
    return runs, read_labels(DATA / corpus / "labels.jsonl")


def cases_right(guard, folder):
    right = 0
    for case in map(orjson.loads, (folder / "expected.jsonl").read_bytes().splitlines()):
        events = [*map(decode_event, (folder / f"{case['case']}.jsonl").read_bytes().splitlines())]
        stop = first_stop(guard, events)
        if case["expect"] == "no_stop":
            right += stop is None
        elif stop is not None:
            right += case["not_before"] <= events[stop].seq <= case["by"]
    return right


def accuracy(runs, labels):
    for name, guard in GUARDS.items():
        with quick_edit_distance():
            sources = outcomes(guard, runs, labels).values()
        total = score(*sources)
        worst = max(each.false_stops for each in map(score, sources) if each.successes >= 30)
        yield name, f"{total.false_stops:.2%}", f"{worst:.1%}", f"{total.saved:.1%}"


def cases(folders):
    for name, guard in GUARDS.items():
        with quick_edit_distance():
            yield name, *(cases_right(guard, folder) for folder in folders)


def cross_validated(runs, labels):
    """Each source is scored with the `ladder.stop` that the other sources would have chosen."""
    policies = [Policy({"defaults": {"ladder": {"stop": stop}}}) for stop in range(4, 11)]
    results = [outcomes(loopwarden(policy), runs, labels) for policy in policies]

    def chosen_without(source):
        rest = ((r, score(*(r[other] for other in r if other != source))) for r in results)
        return next((r for r, total in rest if total.false_stops <= 0.005), results[-1])

    total = score(*(chosen_without(source)[source] for source in results[0]))
    return [("Leaving out one source at a time", f"{total.false_stops:.2%}", f"{total.saved:.1%}")]


def failures_recognised(runs):
    """Calls that have a `status`, classified without it."""
    found = Counter(
        (event.status, classify(replace(event, status=None)).failed)
        for events in runs.values()
        for event in events
    )
    for status in ("error", "ok"):
        calls = found[status, True] + found[status, False]
        yield f"`{status}`", f"{calls:,}", f"{found[status, True] / calls:.1%}"


def speed(runs, seconds=5):
    """Each guard judges runs in the same random order, for as long as it is allowed."""
    shuffled = random.Random(0).sample([*runs.values()], len(runs))
    for name, guard in GUARDS.items():
        if name in UNTIMED:
            continue
        started, calls = time.perf_counter(), 0
        for _ in (verdict for events in shuffled for verdict in guard(events)):
            calls += 1
            if time.perf_counter() - started > seconds:
                break
        yield name, f"{calls:,}", f"{calls / (time.perf_counter() - started):,.0f}"


def replay_ratio():
    with tempfile.TemporaryDirectory() as folder:
        whole, first = Path(folder, "whole.jsonl"), Path(folder, "first.jsonl")
        whole.write_bytes(b"".join(gzip.decompress(path.read_bytes()) for path in FILES))
        first.write_text('{"session_id": "s", "tool": "t"}\n')

        def read():
            with whole.open("rb") as lines:
                for line in lines:
                    orjson.loads(line)

        def replay(path):
            command = [sys.executable, "-m", "loopwarden.cli", "replay", "--json", path]
            subprocess.run(command, check=True, capture_output=True)

        # The tasks alternate, so that load on the machine affects them equally.
        tasks = (read, lambda: replay(whole), lambda: replay(first))
        rounds = [[best_of(1, task) for task in tasks] for _ in range(9)]
        floor, with_start_up, start_up = map(min, zip(*rounds, strict=True))
    ours = with_start_up - start_up
    return (
        "`replay --json` over `orjson.loads`",
        f"{ours / floor:.1f}× ({ours:.2f} s, {floor:.2f} s)",
    )


def growth(runs):
    calls = [event for events in runs.values() for event in events]
    policy = Policy({"defaults": {"circuit_breaker": {"enabled": False}, "ladder": ENDLESS}})

    def one_session(count):
        warden, sizes = Warden(policy), []
        for seq in range(count):
            call = calls[seq % len(calls)]
            fields = {"tool": call.tool, "args": call.args, "output": call.output}
            warden.judge(ToolCall(session_id="s", seq=seq, **fields))
            if seq % 100 == 99:
                sizes.append(len(warden.sessions["s"].dump()))
        return max(sizes)

    def noisy(size, count, salt):
        line = f"{salt} 12:00:%02d worker[%d] saved row %d in 0.%ds\n"
        rows = range(size // 50)
        for seq in range(count):
            output = "".join(line % (seq, 1000 + seq, row, seq) for row in rows)
            yield ToolCall(session_id="s", tool="log", args="", output=output)

    def cost(events):
        warden = Warden(policy)
        return best_of(1, lambda: [warden.judge(event) for event in events])

    sizes = ", ".join(f"{one_session(count):,}" for count in (100, 1000, 100_000))
    yield "Largest state in bytes, up to 100, 1,000 and 100,000 calls", sizes
    short, long = (best_of(1, lambda n=n: one_session(n)) for n in (len(calls), 10 * len(calls)))
    yield "Time for a session 10 times as long", f"{long / short:.1f}×"
    small, large = (cost([*noisy(size, 10, size)]) for size in (100_000, 1_000_000))
    yield "Time for noisy outputs of 1 MB over those of 100 KB", f"{large / small:.1f}×"


def main():
    if not FILES:
        sys.exit(f"no recorded runs in {DATA / 'corpus'}; set LOOPWARDEN_DATA")
    header = ["Guard", "False stops", "Worst source", "Saved"]
    for corpus in sorted(DATA.glob("corpus*")):
        table(f"Accuracy on {corpus.name}", header, accuracy(*recorded(corpus.name)))
    folders = sorted(DATA.glob("cases*"))
    table("Cases right", ["Guard", *(folder.name for folder in folders)], cases(folders))
    runs, labels = recorded("corpus")
    table("Cross-validation", ["Method", "False stops", "Saved"], cross_validated(runs, labels))
    table("Failures", ["Status", "Calls", "Read as failed without it"], failures_recognised(runs))
    table("Speed", ["Guard", "Calls judged", "Calls a second"], speed(runs))
    table("Cost", ["Measure", "Result"], [replay_ratio(), *growth(runs)])


if __name__ == "__main__":
    main()

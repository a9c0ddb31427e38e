"""Cross-validates `tune`: fits on four fifths of the tasks, and replays the policy on the rest.

python -m benchmarks.tuning [CORPUS]
"""

import sys
import time
import tomllib
from pathlib import Path

from xxhash import xxh3_64_intdigest

from loopwarden.history.outcomes import read_labels
from loopwarden.history.readers import Reading
from loopwarden.history.tuning.archive import PastRun, archived
from loopwarden.history.tuning.calibration import upper_bound
from loopwarden.history.tuning.policy_file import policy_text
from loopwarden.history.tuning.summary_text import percent
from loopwarden.history.tuning.tuning import replayed, total, tune
from loopwarden.schemas import Policy
from tests.support.data import DATA

FOLDS = 5
BUDGETS = (0.05, 0.10)


def fold_of(run: PastRun) -> int:
    return xxh3_64_intdigest(run.task.encode(), seed=1) % FOLDS


def cross_validated(runs: list[PastRun], budget: float):
    for fold in range(FOLDS):
        tuning = tune([run for run in runs if fold_of(run) != fold], Policy(), budget)
        written = Policy(tomllib.loads(policy_text(tuning)))
        yield replayed(written, [run for run in runs if fold_of(run) == fold])


def print_row(name: str, folds) -> None:
    score = total(folds)
    cells = (
        name,
        f"{percent(score.false_stops)} ({score.successes_stopped} of {score.successes})",
        percent(upper_bound(score.successes_stopped, score.successes)),
        percent(max(fold.false_stops for fold in folds)),
        percent(score.saved),
        percent(min(fold.saved for fold in folds)),
    )
    print(f"| {' | '.join(cells)} |", flush=True)


def main(corpus: Path) -> None:
    if not (corpus / "labels.jsonl").is_file():
        sys.exit(f"{corpus} holds no labels.jsonl; name a corpus, or set LOOPWARDEN_DATA")
    started = time.process_time()
    events = Reading(sorted(map(str, corpus.glob("*.events.jsonl*"))))
    with archived(events, read_labels(corpus / "labels.jsonl")) as runs:
        tune(runs, Policy(), BUDGETS[0])
        seconds = time.process_time() - started
        print("| Policy | False stops | At most (95%) | Worst fold | Saved | Worst fold |")
        print("|---|--:|--:|--:|--:|--:|")
        parts = [[run for run in runs if fold_of(run) == fold] for fold in range(FOLDS)]
        print_row("Default", [replayed(Policy(), part) for part in parts])
        for budget in BUDGETS:
            print_row(f"Tuned for {budget:.0%}", list(cross_validated(runs, budget)))
    print(f"\nReading and tuning on all {len(runs):,} runs takes {seconds:.0f} s of CPU time.")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else DATA / "corpus")

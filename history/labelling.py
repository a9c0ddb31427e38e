"""Which runs were good. A labels file overrules a review, and a review a `session_end`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from ..schemas.events import Review
from .outcomes import Label, succeeded
from .readers.report import counted

Basis = Literal["review", "outcome", "labels file"]

HOW_TO_LABEL = (
    "review stops in the dashboard, end runs with a `session_end` of success or failure, "
    "or give --labels with their session ids"
)


class Run(Struct, array_like=True, gc=False):
    """One use of a session id."""

    session_id: str
    number: int  # among the session's runs that were read, from 1
    ids: list[str]  # its `run_id`, and one more for each time that it was resumed
    began_at: float | None  # by the log's clock or, in a file, by `ts`
    last_at: float | None
    began_earlier: bool = False  # than what was asked for, so its start is missing
    in_range: bool = False  # some of its events are in the range that was asked for
    agent: str | None = None
    outcome: str | None = None  # from its `session_end`

    @property
    def key(self) -> str:
        return run_key(self.session_id, self.number)


def run_key(session_id: str, number: int) -> str:
    return f"{number}:{session_id}"


def is_counted(run_id: str | None) -> bool:
    """Whether it is an id such as `#2`, which depends on where the counting began."""
    return run_id is not None and run_id.startswith("#")


@dataclass(frozen=True, slots=True)
class LabelledRun:
    run: Run
    outcome: str | None
    basis: Basis | None  # None unless it is known to be a success or a failure
    reviews: Sequence[Review] = ()
    label: Label | None = None

    @property
    def success(self) -> bool | None:
        return succeeded(self.outcome)

    @property
    def cut_short(self) -> bool:
        """Whether it was stopped and is not known to have finished. It might have gone on.

        A runtime may report a kill as a failure, so that does not show that a good run finished.
        """
        own = self.run.outcome
        finished = own == "success" or (own == "failure" and not self.success)
        return not finished and (own == "stopped" or bool(self.reviews))


def labelled(run: Run, reviews: Sequence[Review], label: Label | None) -> LabelledRun:
    """One wrong stop makes a run good, whatever was said of its other stops."""
    if run.began_earlier:
        return LabelledRun(run, None, None)
    was_good = any(review.verdict == "wrong" for review in reviews)
    said: dict[Basis, str | None] = {
        "labels file": label and label.outcome,
        "review": ("success" if was_good else "failure") if reviews else None,
        "outcome": run.outcome,
    }
    for basis, outcome in said.items():
        if outcome:
            return LabelledRun(
                run, outcome, None if outcome == "stopped" else basis, reviews, label
            )
    return LabelledRun(run, None, None, reviews, label)


@dataclass
class LabelCounts:
    """Where the labels came from, and what was left out."""

    by_basis: Counter[Basis | None] = field(default_factory=Counter[Basis | None])
    began_earlier: int = 0
    stray_reviews: int = 0  # about no run that was read from its start

    def add(self, runs: Iterable[LabelledRun]) -> None:
        for each in runs:
            if each.run.began_earlier:
                self.began_earlier += 1
            else:
                self.by_basis[each.basis] += 1

    @property
    def has_labels(self) -> bool:
        return any(self.by_basis)

    def summary(self) -> list[str]:
        """
        >>> LabelCounts(Counter({"review": 2, "outcome": 40, None: 1})).summary()
        ['43 runs: 2 labelled by review, 40 by outcome, 1 with no label']
        """
        runs = self.by_basis
        line = f"{counted(runs.total(), 'run')}: {runs['review']:,} labelled by review"
        line += f", {runs['outcome']:,} by outcome"
        line += f", {runs['labels file']:,} by the labels file" * bool(runs["labels file"])
        lines = [f"{line}, {runs[None]:,} with no label"]
        if self.began_earlier:
            lines.append(f"left out {counted(self.began_earlier, 'run')} whose start was not read")
        if self.stray_reviews:
            lines.append(f"left out {counted(self.stray_reviews, 'review')} of other runs")
        return lines


def cut_short_notes(good: int, failed: int) -> list[str]:
    """What false stops and savings cannot show, where runs were cut short."""
    notes: list[str] = []
    if good:
        notes.append(
            f"Good but cut short by a stop: {counted(good, 'run')}. Any stop there is false, "
            "and whether a policy would have stopped them later cannot be seen."
        )
    if failed:
        notes.append(
            f"Failed and cut short by a stop: {counted(failed, 'run')}. "
            "What a policy saves after that stop cannot be seen, so savings are understated."
        )
    return notes

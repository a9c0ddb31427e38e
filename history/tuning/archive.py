"""Past runs, set aside on disk so that each can be judged several times and memory stays small."""

import pickle
import tempfile
from array import array
from collections import Counter, defaultdict
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import IO

from ...schemas.events import Event, Review
from ..disk_dict import NoTemporaryFile
from ..labelling import LabelledRun, run_key
from ..outcomes import Label
from ..replay import LogEntry, untimed
from ..runs import RunFinder


@dataclass(eq=False, slots=True)
class PastRun:
    session_id: str
    spool: IO[bytes]
    offsets: Sequence[int]
    agent: str | None
    success: bool | None
    cut_short: bool  # by a stop, so its length is only a lower bound
    task: str  # runs of one task resemble each other
    reviews: Sequence[Review]

    def events(self) -> Iterator[Event]:
        for offset in self.offsets:
            self.spool.seek(offset)
            yield pickle.load(self.spool)  # a private, unnamed file that this process wrote


def archived(
    events: Iterable[Event], labels: Mapping[str, Label]
) -> AbstractContextManager[list[PastRun]]:
    """`archived_log` for events that come from no topic."""
    return archived_log(untimed(events), RunFinder(labels))


@contextmanager
def archived_log(log: Iterable[LogEntry], finder: RunFinder) -> Generator[list[PastRun]]:
    """Every run whose start was read, in order of session id and then of time."""
    offsets: dict[str, array[int]] = defaultdict(lambda: array("q"))
    with _spool() as spool:
        for event, at, _ in log:
            run, _ = finder.place(event, at)
            if run and not run.began_earlier:
                offsets[run.key].append(spool.tell())
                with _writing():
                    pickle.dump(event, spool)
        with _writing():
            spool.flush()
        runs: list[PastRun] = []
        seen = Counter[str]()
        for each in finder.runs():
            if not each.run.began_earlier:
                runs.append(
                    _past_run(each, seen[each.run.session_id], spool, offsets[each.run.key])
                )
                seen[each.run.session_id] += 1
        yield sorted(runs, key=lambda run: run.session_id)


def _past_run(
    found: LabelledRun, earlier: int, spool: IO[bytes], offsets: Sequence[int]
) -> PastRun:
    """A run is a task of its own, unless its label names one. `earlier` counts its session's."""
    run, task = found.run, found.label and found.label.task
    if task is None:
        task = run_key(run.session_id, earlier) if earlier else run.session_id
    labels = found.success, found.cut_short, str(task), found.reviews
    return PastRun(run.session_id, spool, offsets, run.agent, *labels)


@contextmanager
def _spool() -> Generator[IO[bytes]]:
    with _writing():
        file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        yield file
    finally:
        with suppress(OSError):  # closing tries again to write what did not fit
            file.close()


@contextmanager
def _writing() -> Generator[None]:
    try:
        yield
    except OSError as error:
        raise NoTemporaryFile(error.strerror) from None

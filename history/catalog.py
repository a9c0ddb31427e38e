"""The patterns in past runs: each instance as a line of a catalog, and a summary of them all."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

from ..client.scrub import Scrubber
from ..detectors.classify.actions import describe
from ..detectors.classify.facts import CallFacts
from ..detectors.patterns import PATTERNS, Instance, Pattern, PatternTracker
from ..detectors.patterns.tracker import check_result
from ..schemas.events import Event, SessionEnd, ToolCall
from ..schemas.text import printable
from .disk_dict import DiskBackedDict
from .labelling import Run
from .replay import LogEntry, untimed
from .runs import RunFinder

REACH = 4000  # bytes of each output that the chain pattern searches; a worker searches fewer
CHECKED_WITHIN = 10  # calls after a refine or a branch, in which a check says whether it worked
_JUDGED_BY_A_CHECK = ("refine", "branch")
_QUOTED_CALLS = 24  # of each run, kept to be quoted
_SCRUBBER = Scrubber()
_DIGEST = re.compile(r"(?<=\[redacted) sha256:\w+")


class CatalogEntry(Struct, kw_only=True, gc=False):
    """A line of `catalog.jsonl`."""

    v: Literal[1] = 1
    pattern: Pattern
    session_id: str
    seqs: tuple[int, ...]
    success: bool | None
    agent: str | None
    ts: float | None
    subject: str | None  # the file that was refined, or the text that was passed on
    calls: tuple[str | None, ...]  # a summary of each seq's call; None if it is no longer kept


@dataclass
class Rate:
    successes: int = 0
    failures: int = 0
    unknown: int = 0

    def add(self, success: bool | None) -> None:
        self.successes += success is True
        self.failures += success is False
        self.unknown += success is None

    @property
    def measured(self) -> int:
        return self.successes + self.failures

    @property
    def total(self) -> int:
        return self.measured + self.unknown


@dataclass
class PatternCounts:
    """The calls of one week or one agent, and the patterns among them."""

    calls: int = 0
    patterns: Counter[Pattern] = field(default_factory=Counter[Pattern])


@dataclass
class PatternSummary:
    """One pattern's success rates, and a few examples of it."""

    instances: Rate = field(default_factory=Rate)
    runs: Rate = field(default_factory=Rate)  # outcomes of the runs that contain the pattern
    examples: dict[bool | None, list[CatalogEntry]] = field(
        default_factory=lambda: defaultdict(list)
    )

    def add(self, entry: CatalogEntry) -> None:
        self.instances.add(entry.success)
        alike = self.examples[entry.success]
        elsewhere = all(other.session_id != entry.session_id for other in alike)
        if len(alike) < 2 and elsewhere and None not in entry.calls:
            alike.append(entry)


class _RunPatterns(Struct, array_like=True):
    session_id: str
    tracker: PatternTracker
    agent: str | None = None
    shown: set[Pattern] = set()
    calls: dict[int, str] = {}  # summaries of the latest calls, by seq
    waiting: list[tuple[int, CatalogEntry]] = []  # for a check; each with its deadline in calls


class Catalog:
    """Finds the patterns in events. Its totals are complete once `entries` is read to the end.

    >>> calls = [("save", {"path": "app.py"}, "Saved"), ("shell", "pytest", "1 failed")]
    >>> events = [ToolCall(session_id="s", tool=t, args=a, output=o) for t, a, o in calls]
    >>> [(entry.pattern, entry.seqs, entry.success) for entry in Catalog().entries(events)]
    [('verify', (0, 1), False)]
    """

    def __init__(self, finder: RunFinder | None = None) -> None:
        self.patterns: dict[Pattern, PatternSummary] = {
            pattern: PatternSummary() for pattern in PATTERNS
        }
        self.runs = Rate()
        self.weeks: dict[str | None, PatternCounts] = defaultdict(PatternCounts)
        self.agents: dict[str | None, PatternCounts] = defaultdict(PatternCounts)
        self._finder = finder or RunFinder()
        self._by_run = DiskBackedDict(_RunPatterns)

    @property
    def calls(self) -> int:
        return sum(group.calls for group in self.agents.values())

    def entries(self, events: Iterable[Event]) -> Iterator[CatalogEntry]:
        """`entries_of_log` for events that come from no topic."""
        return self.entries_of_log(untimed(events))

    def entries_of_log(self, log: Iterable[LogEntry]) -> Iterator[CatalogEntry]:
        for entry in self._entries(log):
            self.patterns[entry.pattern].add(entry)
            self.weeks[_week(entry.ts)].patterns[entry.pattern] += 1
            self.agents[entry.agent].patterns[entry.pattern] += 1
            yield entry

    def _entries(self, log: Iterable[LogEntry]) -> Iterator[CatalogEntry]:
        for event, at, _ in log:
            run, result = self._finder.place(event, at)
            if run and not run.began_earlier and result.seq is not None:
                yield from self._follow(run, event, result.seq, result.call)
        for each in self._finder.runs():
            if found := self._by_run.get(each.run.key):
                yield from (entry for _, entry in found.waiting)
                self.runs.add(each.success)
                for pattern in found.shown:
                    self.patterns[pattern].runs.add(each.success)

    def _follow(
        self, run: Run, event: Event, seq: int, call: CallFacts | None
    ) -> Iterator[CatalogEntry]:
        if (state := self._by_run.get(run.key)) is None:
            tracker = PatternTracker(reach=REACH)
            state = self._by_run[run.key] = _RunPatterns(run.session_id, tracker)
        state.agent = event.agent or state.agent
        if call:
            self.weeks[_week(event.ts)].calls += 1
            self.agents[state.agent].calls += 1
            yield from _of_call(state, call, seq)
        elif type(event) is SessionEnd:
            yield from (entry for _, entry in state.waiting)
            state.tracker, state.waiting, state.calls = PatternTracker(reach=REACH), [], {}


def _of_call(state: _RunPatterns, call: CallFacts, seq: int) -> Iterator[CatalogEntry]:
    state.calls[seq] = _in_brief(call)
    if len(state.calls) > _QUOTED_CALLS:
        del state.calls[next(iter(state.calls))]
    for instance in state.tracker.observe_step(state.tracker.step_for(call, seq)):
        state.shown.add(instance.pattern)
        if instance.pattern == "branch":  # what was still unchecked has been thrown away
            yield from (entry for _, entry in state.waiting)
            state.waiting = []
        entry = _entry(state, instance, call.event)
        if instance.pattern in _JUDGED_BY_A_CHECK:
            state.waiting.append((state.tracker.calls + CHECKED_WITHIN, entry))
        else:
            yield entry
    if state.waiting:
        yield from _settle(state, check_result(call))


def _settle(state: _RunPatterns, passed: bool | None) -> Iterator[CatalogEntry]:
    waiting, state.waiting = state.waiting, []
    for deadline, entry in waiting:
        if passed is None and state.tracker.calls < deadline:
            state.waiting.append((deadline, entry))
        else:
            entry.success = passed
            yield entry


def _entry(state: _RunPatterns, instance: Instance, call: ToolCall) -> CatalogEntry:
    return CatalogEntry(
        pattern=instance.pattern,
        session_id=state.session_id,
        seqs=instance.seqs,
        success=instance.success,
        agent=state.agent,
        ts=call.ts,
        subject=_quote(instance.subject, 200),
        calls=tuple(_quote(state.calls.get(seq), 120) for seq in instance.seqs),
    )


def _in_brief(call: CallFacts) -> str:
    tool, text = call.event.tool, (describe(call)[1] or "")[:400]
    return text if text.startswith(f"{tool} ") else f"{tool} {text}"


def _quote(text: str | None, limit: int) -> str | None:
    """A catalog gets passed around, so it holds no secrets."""
    return printable(_DIGEST.sub("", _SCRUBBER.value(text)), limit) if text else None


def _week(ts: float | None) -> str | None:
    """
    >>> _week(1_767_225_600)
    '2026-W01'
    """
    return None if ts is None else datetime.fromtimestamp(ts, UTC).strftime("%G-W%V")

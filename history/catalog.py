"""The patterns in past runs: each instance as a line of a catalog, and a summary of them all."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

from ..client.scrub import Scrubber
from ..detectors import Session
from ..detectors.classify.actions import describe
from ..detectors.classify.facts import CallFacts
from ..detectors.patterns import PATTERNS, Instance, Pattern, PatternTracker
from ..detectors.patterns.tracker import check_result
from ..detectors.processor import SessionProcessor
from ..schemas.errors import InvalidEvent
from ..schemas.events import Event, SessionEnd, ToolCall
from ..schemas.policy import Policy
from ..schemas.text import printable
from .disk_dict import DiskBackedDict
from .outcomes import Label, succeeded

REACH = 4000  # bytes of each output that the chain pattern searches; a worker searches fewer
CHECKED_WITHIN = 10  # calls after a refine or a branch, in which a check says whether it worked
_JUDGED_BY_A_CHECK = ("refine", "branch")
_QUOTED_CALLS = 24  # of each session, kept to be quoted
_CLASSIFY_ONLY = Policy({"defaults": {"exempt": True}})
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


class _SessionPatterns(Struct, array_like=True):
    session_id: str
    tracker: PatternTracker
    running: bool = False  # it has had an event since its last `session_end`
    agent: str | None = None
    outcome: str | None = None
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

    def __init__(self, labels: Mapping[str, Label] | None = None) -> None:
        self.patterns: dict[Pattern, PatternSummary] = {
            pattern: PatternSummary() for pattern in PATTERNS
        }
        self.runs = Rate()
        self.weeks: dict[str | None, PatternCounts] = defaultdict(PatternCounts)
        self.agents: dict[str | None, PatternCounts] = defaultdict(PatternCounts)
        self._labels = labels or {}
        self._sessions = DiskBackedDict(_SessionPatterns)
        self._processor = SessionProcessor(_CLASSIFY_ONLY, DiskBackedDict(Session))

    @property
    def calls(self) -> int:
        return sum(group.calls for group in self.agents.values())

    def entries(self, events: Iterable[Event]) -> Iterator[CatalogEntry]:
        for entry in self._entries(events):
            self.patterns[entry.pattern].add(entry)
            self.weeks[_week(entry.ts)].patterns[entry.pattern] += 1
            self.agents[entry.agent].patterns[entry.pattern] += 1
            yield entry

    def _entries(self, events: Iterable[Event]) -> Iterator[CatalogEntry]:
        for event in events:
            try:
                result = self._processor.process(event)
            except InvalidEvent:  # a contract that cannot be used: a worker would reject it too
                continue
            if result.seq is not None:
                yield from self._follow(event, result.seq, result.call)
        for session in self._sessions.values():
            yield from (entry for _, entry in session.waiting)
            self._count_run(session)

    def _follow(self, event: Event, seq: int, call: CallFacts | None) -> Iterator[CatalogEntry]:
        name = event.session_id
        if (session := self._sessions.get(name)) is None:
            session = self._sessions[name] = _SessionPatterns(name, PatternTracker(reach=REACH))
        session.running = True
        session.agent = event.agent or session.agent
        if call:
            self.weeks[_week(event.ts)].calls += 1
            self.agents[session.agent].calls += 1
            yield from _of_call(session, call, seq)
        elif type(event) is SessionEnd:
            yield from (entry for _, entry in session.waiting)
            session.outcome = event.outcome or session.outcome
            session.tracker, session.running = PatternTracker(reach=REACH), False
            session.waiting, session.calls = [], {}

    def _count_run(self, session: _SessionPatterns) -> None:
        if session.running or session.outcome or session.shown:
            label = self._labels.get(session.session_id)
            success = succeeded(label.outcome if label else session.outcome)
            self.runs.add(success)
            for pattern in session.shown:
                self.patterns[pattern].runs.add(success)


def _of_call(session: _SessionPatterns, call: CallFacts, seq: int) -> Iterator[CatalogEntry]:
    session.calls[seq] = _in_brief(call)
    if len(session.calls) > _QUOTED_CALLS:
        del session.calls[next(iter(session.calls))]
    for instance in session.tracker.observe_step(session.tracker.step_for(call, seq)):
        session.shown.add(instance.pattern)
        if instance.pattern == "branch":  # what was still unchecked has been thrown away
            yield from (entry for _, entry in session.waiting)
            session.waiting = []
        entry = _entry(session, instance, call.event)
        if instance.pattern in _JUDGED_BY_A_CHECK:
            session.waiting.append((session.tracker.calls + CHECKED_WITHIN, entry))
        else:
            yield entry
    if session.waiting:
        yield from _settle(session, check_result(call))


def _settle(session: _SessionPatterns, passed: bool | None) -> Iterator[CatalogEntry]:
    waiting, session.waiting = session.waiting, []
    for deadline, entry in waiting:
        if passed is None and session.tracker.calls < deadline:
            session.waiting.append((deadline, entry))
        else:
            entry.success = passed
            yield entry


def _entry(session: _SessionPatterns, instance: Instance, call: ToolCall) -> CatalogEntry:
    return CatalogEntry(
        pattern=instance.pattern,
        session_id=session.session_id,
        seqs=instance.seqs,
        success=instance.success,
        agent=session.agent,
        ts=call.ts,
        subject=_quote(instance.subject, 200),
        calls=tuple(_quote(session.calls.get(seq), 120) for seq in instance.seqs),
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

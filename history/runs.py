"""Divides a log into runs as a worker does, and finds the run that each review is about."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from ..detectors import Session
from ..detectors.processor import SessionProcessor
from ..detectors.result import EventResult
from ..detectors.transitions import transition_of
from ..schemas.errors import InvalidEvent
from ..schemas.events import Event, Family, Resume, Review, SessionEnd
from ..schemas.policy import Policy
from .disk_dict import DiskBackedDict
from .labelling import LabelCounts, LabelledRun, Run, is_counted, labelled, run_key
from .outcomes import Label

_CLOCK_SLACK = 5.0  # seconds by which `ts`, in a file, may differ from the log's time


class _Received(Struct, array_like=True):
    review: Review
    runs_before: int  # of its session
    about: float | None  # a moment in the run that it is about


class _SessionRuns(Struct, array_like=True):
    session_id: str
    runs: list[Run] = []
    reviews: dict[str, _Received] = {}  # the last of each decision
    over: bool = False  # the next event of an agent begins a run
    resumed: bool = False  # it carries on the last one instead
    ended: bool = False  # a `session_end` has come, if only that of a run that was not read
    logged: bool = False  # the times are a log's


class RunFinder:
    """Give it every event of a log, then ask for the runs. It does not depend on any rule.

    A run that began before `since` gets no label. A review of a stop after `until` labels none.

    >>> from loopwarden.schemas import ToolCall
    >>> finder, call = RunFinder(), ToolCall(session_id="nightly", tool="ls")
    >>> killed = SessionEnd(session_id="nightly", outcome="stopped")
    >>> ended = SessionEnd(session_id="nightly", outcome="failure")
    >>> review = Review(session_id="nightly", run_id="#1", decision_id="d", verdict="wrong")
    >>> for event in call, killed, call, ended, review:
    ...     _ = finder.place(event)
    >>> [(each.outcome, each.basis) for each in finder.runs()]
    [('success', 'review'), ('failure', 'outcome')]
    """

    def __init__(
        self,
        labels: Mapping[str, Label] | None = None,
        idle_seconds: float | None = None,
        since: float | None = None,
        until: float | None = None,
    ) -> None:
        self.labels = labels or {}
        self._since = -math.inf if since is None else int(since * 1000) / 1000  # as Kafka has it
        self._until = math.inf if until is None else until
        idle = {"idle_seconds": idle_seconds} if idle_seconds else {}
        judges_nothing = Policy({"defaults": {"exempt": True, "shadow": True}, **idle})
        self._processor = SessionProcessor(judges_nothing, DiskBackedDict(Session))
        self._sessions = DiskBackedDict(_SessionRuns)

    def is_early(self, at: float | None) -> bool:
        """Whether an event was read only to learn which runs were under way at `since`."""
        return at is not None and at < self._since

    def place(self, event: Event, at: float | None = None) -> tuple[Run | None, EventResult]:
        """The run that the event is a part of, and what the core made of the event.

        A run consists of what its runtime sent and its descendants spent. Duplicates, invalid
        events and what was done to the run, such as pardons and stops, are no part of it.
        """
        if type(event) is Review:
            session = self._session(event.session_id)
            about = at if event.stopped_at is None and not event.run_id else event.stopped_at
            session.reviews[event.decision_id] = _Received(event, len(session.runs), about)
        try:
            result = self._processor.process(event, at)
        except InvalidEvent:
            return None, EventResult()
        if result.session is None or not (result.accepted or type(event) is Family):
            return None, result
        session = self._session(event.session_id)
        session.over |= result.follows_a_run
        if result.accepted and result.session.position == 1:  # the core carries nothing over
            session.over, session.resumed = True, False
        if transition_of(event).starts_run:
            return self._add_work(session, event, at, result.run_id or ""), result
        session.ended |= type(event) is SessionEnd
        if not session.runs:
            return None, result
        run = session.runs[-1]
        if type(event) is SessionEnd:  # a second one, as after a kill, does not overrule the first
            run.outcome, session.over, session.resumed = run.outcome or event.outcome, True, False
        elif type(event) is Resume:
            session.resumed = True
        elif type(event) is not Family or session.over:
            return None, result
        return run, result

    def _add_work(self, session: _SessionRuns, event: Event, at: float | None, run_id: str) -> Run:
        moment, runs = event.ts if at is None else at, session.runs
        if not runs or (session.over and not session.resumed):
            # With no sign of the session before, a `seq` past 0 or 1 shows that events are missing.
            midway = at is not None and not (runs or session.ended) and (event.seq or 0) > 1
            early = midway or self.is_early(at)
            runs.append(Run(session.session_id, len(runs) + 1, [run_id], moment, moment, early))
        run = runs[-1]
        if run_id != run.ids[-1]:
            run.ids.append(run_id)
        session.over, session.resumed, session.logged = False, False, at is not None
        run.agent, run.outcome, run.in_range = run.agent or event.agent, None, not self.is_early(at)
        run.last_at = run.last_at if moment is None else moment
        return run

    def _session(self, session_id: str) -> _SessionRuns:
        if (session := self._sessions.get(session_id)) is None:
            session = self._sessions[session_id] = _SessionRuns(session_id)
        return session

    def latest_key(self, session_id: str) -> str:
        """The `key` of the session's latest run so far."""
        session = self._sessions.get(session_id)
        return run_key(session_id, len(session.runs) if session else 0)

    def runs(self) -> Iterator[LabelledRun]:
        """Every run that has events in the range. Those of one session are in order."""
        for session in self._sessions.values():
            yield from self._labelled(session)

    def counts(self) -> LabelCounts:
        counts = LabelCounts()
        for session in self._sessions.values():
            counts.add(runs := self._labelled(session))
            counts.stray_reviews += len(session.reviews) - sum(len(run.reviews) for run in runs)
        return counts

    def _labelled(self, session: _SessionRuns) -> list[LabelledRun]:
        reviews: dict[int, list[Review]] = defaultdict(list)
        for received in session.reviews.values():
            if (received.about or 0) < self._until and (runs := _meant(session, received)):
                reviews[runs[-1].number].append(received.review)
        label = self.labels.get(session.session_id)
        return [labelled(run, reviews[run.number], label) for run in session.runs if run.in_range]


def _meant(session: _SessionRuns, received: _Received) -> Sequence[Run]:
    """The runs that a review may be about. The last of them is the likeliest.

    An id that an agent chose names its run. One such as `#2` was counted from a start that may
    not have been read, so the time of the stop outranks it.
    """
    run_id, moment, runs = received.review.run_id, received.about, session.runs
    named = [run for run in runs if run_id is None or run_id in run.ids]
    if run_id and not is_counted(run_id):
        runs = named
        if len(named) == 1 and not session.logged:
            return named
    if moment is None or any(run.began_at is None for run in runs):
        return [run for run in named if run.number <= received.runs_before] or named
    slack = 0.0 if session.logged else _CLOCK_SLACK
    under_way = [
        run for run in named if (run.began_at or 0) - slack <= moment <= (run.last_at or 0) + slack
    ]
    return under_way[:1] or [run for run in runs if (run.began_at or 0) <= moment]

"""Dividing a log into runs, and labelling them."""

import random

import pytest

from loopwarden.detectors.processor import SessionProcessor
from loopwarden.history.export import as_file
from loopwarden.history.outcomes import Label
from loopwarden.history.runs import RunFinder
from loopwarden.history.tuning.archive import archived, archived_log
from loopwarden.schemas import Pardon, Resume, SessionEnd, ToolCall
from loopwarden.schemas.events import Family, Hold, Probe, Review, Stop, Tick
from tests.support.random_logs import POLICIES, random_log

DAY = 86_400


def call(**fields):
    return ToolCall(session_id="job", tool="ls", **fields)


def end(outcome=None, **fields):
    return SessionEnd(session_id="job", outcome=outcome, **fields)


def review(verdict, decision_id="d", **fields):
    return Review(session_id="job", decision_id=decision_id, verdict=verdict, **fields)


def found(log, **settings):
    """`log` holds events, or pairs of a time and an event."""
    finder = RunFinder(**settings)
    for entry in log:
        at, event = entry if isinstance(entry, tuple) else (None, entry)
        finder.place(event, at)
    return finder


def labels(log, **settings):
    return [(each.outcome, each.basis) for each in found(log, **settings).runs()]


def nightly(outcomes, first_day=0, **fields):
    return [
        entry
        for day, outcome in enumerate(outcomes, first_day)
        for entry in [(day * DAY + 10, call(**fields)), (day * DAY + 20, end(outcome))]
    ]


GOOD, FAILED, KILLED = ("success", "outcome"), ("failure", "outcome"), ("stopped", None)
WRONG, RIGHT = ("success", "review"), ("failure", "review")


def test_a_late_review_labels_its_run_by_time_though_the_worker_counted_from_further_back():
    log = nightly(["success", "stopped", "failure"])
    late = review("wrong", run_id="#1", stopped_at=DAY + 10)
    assert labels([*log, (9 * DAY, late)]) == [GOOD, WRONG, FAILED]


def test_an_id_that_the_agent_chose_names_its_run_whatever_its_clock_says():
    log = [call(run_id="a", ts=900), end("stopped"), call(run_id="b", ts=950), end("success")]
    assert labels([*log, review("right", run_id="a", stopped_at=5)]) == [RIGHT, GOOD]
    assert labels([review("right", run_id="a"), *log]) == [RIGHT, GOOD]
    assert found([*log, review("right", run_id="c")]).counts().stray_reviews == 1


def test_in_a_file_a_counted_id_yields_to_ts_but_not_to_a_moments_delay():
    log = [call(ts=100), end("stopped"), call(ts=100.5), end("success"), call(ts=500), end()]
    assert labels([*log, review("wrong", run_id="#1", stopped_at=101)])[:2] == [WRONG, GOOD]
    assert labels([*log, review("wrong", run_id="#1", stopped_at=501)]) == [KILLED, GOOD, WRONG]


def test_the_labels_file_overrules_a_review_and_a_review_the_outcome():
    log = [call(), end("failure"), review("wrong")]
    assert labels(log) == [WRONG]
    assert labels(log, labels={"job": Label("job", "failure")}) == [("failure", "labels file")]
    assert labels(log, labels={"job": Label("job", None, task="t")}) == [WRONG]


def test_the_last_review_of_a_stop_holds_and_one_wrong_stop_makes_a_good_run():
    assert labels([call(), review("wrong"), review("right")]) == [RIGHT]
    assert labels([call(), review("wrong"), review("right", "another")]) == [WRONG]


@pytest.mark.parametrize(
    ("outcome", "verdict", "cut_short"),
    [
        ("stopped", "wrong", True),
        (None, "wrong", True),
        ("failure", "wrong", True),
        ("success", "wrong", False),
        ("stopped", "right", True),
        ("failure", "right", False),
    ],
)
def test_a_reviewed_run_was_cut_short_unless_it_is_known_to_have_finished(
    outcome, verdict, cut_short
):
    [run] = found([call(), end(outcome), review(verdict)]).runs()
    assert run.cut_short is cut_short


def test_a_run_ends_by_going_idle_only_on_the_topic():
    log = [(0, call()), (700, call()), (710, end("success"))]
    assert labels(log, idle_seconds=600) == [(None, None), GOOD]
    assert labels(log) == labels([event for _, event in log], idle_seconds=600) == [GOOD]


def test_a_resumed_run_is_one_run_and_a_retry_after_a_pardon_is_another():
    killed, again = [call(), end("stopped")], [call(), end("success")]
    assert labels([*killed, Resume(session_id="job"), *again]) == [GOOD]
    assert labels([*killed, Pardon(session_id="job"), *again]) == [KILLED, GOOD]


def test_a_second_session_end_does_not_overrule_the_first():
    assert labels([call(), end("stopped"), end("failure")]) == [KILLED]


def test_what_is_done_to_runs_is_no_run_and_no_part_of_one():
    def others(name):
        return [Pardon(session_id=name), Tick(session_id=name), Stop(session_id=name)]

    family = Family(session_id="job", cost_usd=2)
    log = [
        *(Hold(session_id="*", kind="pause"), Probe(session_id="loopwarden-probe/1")),
        *(*others("unknown"), Family(session_id="unknown"), SessionEnd(session_id="unknown")),
        *(call(id="1"), call(id="1"), *others("job"), family, end("success"), family),
    ]
    with archived(log, {}) as [run]:
        assert list(run.events()) == [call(id="1"), family, end("success")]


def test_a_run_whose_start_was_not_read_gets_no_label():
    log = [(90, call()), (110, call()), (120, end("stopped")), (130, call()), (140, end("success"))]
    finder = found([*log, (150, review("wrong", stopped_at=110))], since=100)
    assert [each.outcome for each in finder.runs()] == [None, "success"]
    assert finder.counts().summary() == [
        "1 run: 0 labelled by review, 1 by outcome, 0 with no label",
        "left out 1 run whose start was not read",
        "left out 1 review of other runs",
    ]


def test_seq_shows_a_missing_start_unless_the_run_before_was_seen_to_end():
    log = [(10, call(seq=40)), (20, end("success"))]
    assert labels(log) == [(None, None)]
    assert labels([(5, end("failure")), *log]) == [GOOD]


def test_a_review_of_a_stop_outside_the_range_labels_no_run_inside_it():
    log = nightly(["success"], first_day=1)
    reviews = [review("right", f"d{at}", run_id="#1", stopped_at=at) for at in (10, 2 * DAY + 10)]
    assert labels([*log, *((3 * DAY, each) for each in reviews)], until=2 * DAY) == [GOOD]


@pytest.mark.parametrize("seed", range(40))
def test_reviews_find_the_runs_that_a_worker_stopped_and_a_file_of_them_means_the_same(seed):
    policy, draw = POLICIES["limits"], random.Random(seed)
    log = [(event, at, 0) for event, at in random_log(seed)]
    worker, causes, reviews = SessionProcessor(policy), {}, []
    for event, at, _ in log:
        for stop in worker.process(event, at).decisions:
            if stop.is_kill and type(event) is ToolCall:
                about = {"session_id": stop.session_id, "run_id": stop.run_id, "stopped_at": at}
                verdict = draw.choice(["right", "wrong"])
                reviews.append((Review(decision_id=stop.id, verdict=verdict, **about), 1e6, 0))
                causes[stop.id] = event

    def calls_of(run):
        return [event.args for event in run.events() if type(event) is ToolCall]

    def described(runs):
        return [
            (run.task, run.success, run.cut_short, len(run.reviews), calls_of(run)) for run in runs
        ]

    with archived_log(log + reviews, RunFinder(idle_seconds=policy.idle_seconds)) as runs:
        assert all(causes[r.decision_id] in run.events() for run in runs for r in run.reviews)
        with archived(as_file(runs), {}) as again:
            assert described(again) == described(runs) != []

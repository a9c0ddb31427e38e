import time

from msgspec import convert
from msgspec.structs import replace

from loopwarden.client.active import Received
from loopwarden.detectors import Warden
from loopwarden.schemas import Decision, Policy, SessionEnd
from loopwarden.streams.gateway.feed import DecisionFeed
from tests.support.control import decision
from tests.support.kafka import looping


def feed_with_stops(**ages):
    feed, warden = DecisionFeed(idle_seconds=100), Warden(Policy())
    for session, age in ages.items():
        for event in looping(session):
            for made in warden.judge(event):
                feed.add(Received(made, at := time.time() - age, at))
    return feed


def stops(feed):
    return [each.decision for each in feed.stops()]


def test_nothing_is_enforced_before_the_whole_topic_is_read():
    feed = feed_with_stops(run=0)
    assert feed.check_in("run") == []
    feed.caught_up.set()
    assert feed.check_in("run")[0].action == "stop"


def test_an_escalation_does_not_hide_its_stop():
    feed = feed_with_stops(run=0)
    feed.caught_up.set()
    (stop,) = stops(feed)
    escalation = replace(stop, id="later", action="escalate", reason="Still running")
    feed.add(Received(escalation, now := time.time(), now))
    assert stops(feed) == [stop, escalation]
    assert feed.check_in("run") == [stop, escalation]


def test_a_stop_lapses_once_the_worker_has_forgotten_its_session():
    feed = feed_with_stops(old=150, recent=50)
    assert [stop.session_id for stop in stops(feed)] == ["recent"]


def test_a_stop_stands_for_as_long_as_the_session_goes_on_calling(monkeypatch):
    feed, now = feed_with_stops(busy=0, idle=0), time.time()
    feed.caught_up.set()
    for later in (60, 120, 180):
        monkeypatch.setattr(time, "time", lambda later=later: now + later)
        assert feed.check_in("busy")
    assert feed.check_in("idle") == []


def test_a_late_end_of_an_earlier_run_leaves_the_stop():
    feed, end = DecisionFeed(idle_seconds=100), SessionEnd(session_id="job", run_id="earlier")
    feed.end_run(end)
    stop = convert(decision("job", run_id="later"), Decision)
    feed.add(Received(stop, at := time.time() + 1, at))
    feed.end_run(end)
    assert stops(feed) == [stop]

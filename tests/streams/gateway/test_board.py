import time

from msgspec.structs import replace

from loopwarden.detectors import Warden
from loopwarden.schemas import Policy
from loopwarden.streams.gateway.board import Board
from tests.support.kafka import looping


def board_with_stops(**ages):
    board, warden = Board(idle_seconds=100), Warden(Policy())
    for session, age in ages.items():
        for event in looping(session):
            for decision in warden.judge(event):
                board.post(decision, time.time() - age)
    return board


def test_nothing_is_enforced_before_the_whole_topic_is_read():
    board = board_with_stops(run=0)
    assert board.visit("run") is None
    board.caught_up.set()
    assert board.visit("run").decision.action == "stop"


def test_an_escalation_does_not_hide_its_stop():
    board = board_with_stops(run=0)
    board.caught_up.set()
    (stop,) = board.stops()
    escalation = replace(stop, id="later", action="escalate", reason="Still running")
    board.post(escalation, time.time())
    assert board.stops() == [stop, escalation]
    assert board.visit("run").explained.reason == stop.reason


def test_a_stop_lapses_once_the_worker_has_forgotten_its_session():
    board = board_with_stops(old=150, recent=50)
    assert [stop.session_id for stop in board.stops()] == ["recent"]


def test_a_stop_stands_for_as_long_as_the_session_goes_on_calling(monkeypatch):
    board, now = board_with_stops(busy=0, idle=0), time.time()
    board.caught_up.set()
    for later in (60, 120, 180):
        monkeypatch.setattr(time, "time", lambda later=later: now + later)
        assert board.visit("busy")
    assert board.visit("idle") is None

"""Which run a decision is about, when the agent, Kafka and the subscriber differ on the time."""

import time

import pytest
from msgspec import convert

from loopwarden.client import own_runs
from loopwarden.client.log_clock import LogClock
from loopwarden.schemas import Decision
from tests.support.control import decision

NOW = 1_800_000_000.0


def stop(**fields):
    return convert(decision("job", **fields), Decision)


@pytest.mark.parametrize("kafka_ahead", [0, 20, -5, 7200])
@pytest.mark.parametrize("agent_ahead", [0, 20, -5, -7200])
def test_the_cause_is_put_on_our_clock(kafka_ahead, agent_ahead):
    clock, published = LogClock(), NOW + kafka_ahead
    clock.measure(published, NOW + 0.01)
    received = clock.received(stop(ts=NOW - 3 + agent_ahead), published, published - 3, NOW + 0.01)
    assert received.caused_at == pytest.approx(NOW - 3, abs=0.02)


def test_a_record_that_was_held_up_does_not_pass_for_a_difference_of_clocks():
    clock = LogClock()
    clock.measure(NOW, NOW + 0.01)
    clock.measure(NOW + 1, NOW + 11)
    assert clock.local(NOW + 1) == NOW + 1


def test_an_old_record_is_not_new_because_kafkas_clock_is_ahead():
    assert not LogClock().received(stop(), NOW + 15, NOW + 15, NOW).caused_since(NOW - 1)


@pytest.mark.parametrize(("ts", "applies"), [(None, True), (NOW - 5, True), (NOW - 3600, False)])
def test_a_decision_with_no_header_is_new_unless_it_is_from_a_backlog(ts, applies):
    assert LogClock().received(stop(ts=ts), NOW, None, NOW).caused_since(NOW - 1) == applies


def test_a_run_of_our_own_is_known_however_late_its_events_were_logged():
    run_id = own_runs.begin(began := time.time() - 10)

    def caused_at(logged, ts):
        return LogClock().received(stop(run_id=run_id, ts=ts), logged, logged, logged).caused_at

    assert caused_at(began - 5, ts=began) == began
    own_runs.end(run_id)
    assert caused_at(began + 100, ts=began) <= time.time()
    assert caused_at(began + 100, ts=began + 99) == began + 100  # its end never reached the workers


def test_a_first_record_that_waited_for_a_slow_callback_measures_nothing():
    clock = LogClock()
    clock.measure(NOW, NOW + 4, unread=4)
    assert clock.local(NOW) == NOW

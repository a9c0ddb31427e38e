"""The client under `multiprocessing`. tests/integrations/ has the other start methods."""

from loopwarden.client import Connection
from loopwarden.streams.broker import free_port
from tests.support.docs import run_children
from tests.support.kafka import sessions_in


def test_no_event_of_a_child_is_lost(connection, route):
    ended = run_children("pools", "fork", route)
    assert sessions_in(connection) == sorted(ended)


def test_sigterm_ends_a_child_as_it_would_have(connection, own_gateway):
    *codes, in_native_code = run_children("signals", "fork", own_gateway.start().route)
    assert codes == ["7", "8", "-15"] and in_native_code in ("-9", "-15")
    assert len(sessions_in(connection)) == 5


def test_a_pool_ends_though_nothing_listens():
    nowhere = Connection(url=f"http://127.0.0.1:{free_port()}")
    assert "executor" in run_children("pools", "fork", nowhere, timeout=59)


def test_a_supervisor_that_a_child_inherits_hears_its_stops(route, spawn):
    spawn("worker")
    stopped = run_children("supervised", "fork", route)
    assert stopped == ["early-1", "early-2", "late-1", "late-2", "parent"]

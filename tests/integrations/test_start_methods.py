"""What tests/client/test_children.py checks under fork, under the slower start methods."""

import pytest

from tests.support.docs import run_children
from tests.support.kafka import sessions_in

pytestmark = pytest.mark.parametrize("method", ["spawn", "forkserver"])


def test_no_event_of_a_child_is_lost(connection, route, method):
    ended = run_children("pools", method, route)
    assert sessions_in(connection) == sorted(ended)


def test_sigterm_ends_a_child_as_it_would_have(connection, route, method):
    *codes, in_native_code = run_children("signals", method, route)
    assert codes == ["7", "8", "-15"] and in_native_code in ("-9", "-15")
    assert len(sessions_in(connection)) == 5

"""What the dashboard of a real fleet app refuses, over HTTP. Its page is tested in `browser/`."""

import pytest

from tests.support.fleet import running
from tests.support.kafka import records


@pytest.fixture(scope="module")
def stack(broker, tmp_path_factory):
    with running(broker, tmp_path_factory.mktemp("fleet")) as started:
        yield started


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "other.example"}, 403),
        ({"Content-Type": "text/plain"}, 415),
    ],
)
def test_another_site_cannot_act(stack, headers, status):
    connection, site = stack
    assert site.request("api/stop", {"session_id": "target"}, headers)[0] == status
    assert b"target" not in {r.key for r in records(connection, connection.topics.events)}


@pytest.mark.parametrize(
    ("path", "body", "status", "complaint"),
    [
        ("api/overview?span=7", None, 400, "one of 300, 900, 3600"),
        ("api/stops?review=x", None, 400, "one of any, none, right, wrong"),
        ("api/stop", b"{", 400, "not valid"),
        ("api/stop", {"session_id": ""}, 400, "session_id"),
        ("api/stop", b" " * 2**21, 413, "size"),
        ("api/enforcement", {"paused": "yes"}, 400, "paused"),
        ("api/review", {"id": "d", "verdict": "unsure"}, 400, "verdict"),
        ("static/nothing.js", None, 404, "Not Found"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_is_told_why(stack, path, body, status, complaint):
    _, site = stack
    found, answer = site.request(path, body)
    assert found == status
    assert complaint in answer["error"]

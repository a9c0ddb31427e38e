import json

from loopwarden.schemas import Pardon, decode_event
from tests.support.kafka import decisions, eventually, looping, records, send


def test_stop_and_pardon_show_the_decisions_that_they_cause(cli, spawn, connection):
    spawn("worker")
    send(connection, looping("run-7", 3))
    eventually(lambda: decisions(connection))

    stopped = cli("stop", "run-7", "--reason", "wrong branch", "--wait", 60)
    pardoned = cli("pardon", "run-7", "--json", "--wait", 60)
    misspelt = cli("stop", "run7", "--wait", 60)

    assert "Stopped by an operator: wrong branch" in stopped.stdout
    assert json.loads(pardoned.stdout)["action"] == "continue"
    assert "spelt" in misspelt.stderr and "spelt" not in stopped.stderr
    assert [d.action for d in decisions(connection)] == ["warn", "stop", "continue", "stop"]


def test_with_no_worker_the_order_waits_in_the_log(cli, connection):
    done = cli("pardon", "run-7", "--wait", 0.1)
    assert (done.returncode, done.stdout) == (0, "")
    assert "no worker has read it yet" in done.stderr
    (record,) = records(connection, connection.topics.events)
    assert type(decode_event(record.value)) is Pardon


def test_an_empty_id_is_refused(cli, connection):
    done = cli("stop", "")
    assert done.returncode == 1
    assert "session_id" in done.stderr

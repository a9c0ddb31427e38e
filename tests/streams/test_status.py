import json

from tests.support.kafka import eventually, looping, send
from tests.support.workers import Worker, drain, produce


def test_lag_dead_letters_and_sources(spawn, cli, connection):
    blind = looping("b", 3, agent="[red]\x1b[2Jblind", args=None)
    send(connection, [*looping("a", 4, agent="coder"), *blind])
    lost, unkeyed = (
        {"agent": "coder", "tool": "ls", "args": 1} | more for more in ({}, {"session_id": "c"})
    )
    produce(connection, [(None, json.dumps(lost)), (None, json.dumps(unkeyed)), (None, "{")])
    before = json.loads(cli("status", "--json").stdout)
    assert (before["workers"], before["lag"], before["dead_letters"]) == (0, 10, 0)

    worker = Worker(spawn)
    eventually(lambda: worker.metric("events_total") == 11)
    drain(connection)
    after = json.loads(cli("status", "--json").stdout)
    assert (after["workers"], after["lag"], after["dead_letters"]) == (1, 0, 2)
    assert after["dead_letter_reasons"]["Object missing required field `session_id`"] == 1
    counts = [(s["calls"], s["no_args"], s["no_session_id"]) for s in after["sources"]]
    assert counts == [(6, 0, 1), (3, 3, 0)]

    shown = cli("status").stdout
    assert "\x1b" not in shown and "[red]" in shown
    assert ["coder", "6", "0%", "17%"] in [line.split()[:4] for line in shown.splitlines()]


def test_a_wrong_prefix_is_named_and_nothing_is_created(cli, connection):
    for _ in range(2):
        done = cli("status")
        assert done.returncode == 1
        assert f"{connection.topics.events} does not exist" in done.stderr

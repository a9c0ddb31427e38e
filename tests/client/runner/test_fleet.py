"""The runner with real Kafka and a real worker."""

import json
import socket

from loopwarden.client.connection import Connection
from loopwarden.client.emitter import Emitter
from loopwarden.client.runner import Bounds, Loop, Until, fleet
from loopwarden.detectors import Warden
from loopwarden.schemas import Checkpoint, Stop, decode_event
from tests.support.kafka import decisions, eventually, records, send

COUNT = ("sh", "-c", "read n; echo $((n + 1))")


def test_it_reports_obeys_and_resumes(connection, spawn, cli, tmp_path):
    spawn("worker")
    agent = f"read n; [ -z $n ] || [ -e {tmp_path}/go ] || sleep 600; echo $((n + 1))"
    state = tmp_path / "state"
    runner = spawn(
        *("run", "--state-dir", state, "--session-id", "job[1]", "--max-iterations", 3),
        *("--until-command", "sleep 0.5; grep -q 5", "--", "sh", "-c", agent),
    )

    def events():
        return [decode_event(r.value) for r in records(connection, connection.topics.events)]

    eventually(lambda: any(isinstance(event, Checkpoint) for event in events()))
    send(connection, [Stop(session_id="job[1]", reason="wrong branch")])
    assert runner.wait(120) == 4
    assert "wrong branch" in runner.err()
    assert events()[-1].outcome == "stopped"

    (tmp_path / "go").touch()
    loop = Loop(state, connection=connection)
    assert loop.resume().iterations == 3
    eventually(lambda: "bound_iterations" in [d.strategy for d in decisions(connection) if d.halts])
    # The worker's stop at the bound comes while the last check runs, and must not cut it short.
    assert loop.resume(bounds=Bounds(max_iterations=2)).met
    assert events()[-1].outcome == "success"
    listed = map(json.loads, cli("checkpoints", "job[1]", "--json").stdout.splitlines())
    assert [checkpoint["output"].strip() for checkpoint in listed] == list("12345")


def test_a_checkpoint_does_not_count_the_turns_of_its_iteration_again(connection, tmp_path):
    def step(number):
        with Emitter(connection) as emitter:
            for text in ("Reading", "Writing"):  # $0.25 each
                emitter.session("job").model_turn(text, model="gpt-4o", input_tokens=100_000)
            assert emitter.flush(60)
        return {"after": number, "cost_usd": 0.5, "tokens": 200_000}

    loop = Loop(tmp_path, connection=connection)
    assert loop.run(step, Bounds(max_iterations=2), session_id="job").cost_usd == 1
    events = [decode_event(r.value) for r in records(connection, connection.topics.events)]
    results = [*map(Warden().process, events)]
    assert sum(result.accepted for result in results) == 8
    assert (sum(r.cost_usd for r in results), sum(r.tokens for r in results)) == (1, 400_000)


def test_a_command_reports_and_obeys_through_the_gateway(connection, own_gateway, spawn, tmp_path):
    spawn("worker")
    variables = {"LOOPWARDEN_BROKER": "", "LOOPWARDEN_URL": own_gateway.start(token="t").url}
    runner = spawn(
        *("run", "--state-dir", tmp_path / "state", "--session-id", "job", "--token", "t"),
        *("--max-iterations", 3, "--", "sh", "-c", "[ -e done ] || sleep 600"),
        env=variables,
        cwd=tmp_path,
    )
    own_gateway.wait_for_events("job", 1)
    send(connection, [Stop(session_id="job")])
    assert runner.wait(120) == 4

    (tmp_path / "done").touch()
    assert Loop(tmp_path / "state", url=own_gateway.url, token="t").resume().iterations == 3
    assert sum(isinstance(event, Checkpoint) for event in own_gateway.events("job")) == 3


def test_a_sessions_checkpoints_are_listed_once_each(connection, cli):
    first, second = (Checkpoint(session_id="s", iteration=n, output={"n": n}) for n in (1, 2))
    send(connection, [first, first, Checkpoint(session_id="other"), second])
    assert [line.split()[-1] for line in cli("checkpoints", "s").stdout.splitlines()[1:]] == [
        '{"n":1}',
        '{"n":2}',
    ]
    unknown = cli("checkpoints", "nobody")
    assert (unknown.returncode, "holds no event" in unknown.stderr) == (1, True)


def test_the_loop_runs_although_the_broker_is_down(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(fleet, "FLUSH_SECONDS", 0.1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        loop = Loop(tmp_path, connection=Connection(broker=f"127.0.0.1:{closed.getsockname()[1]}"))
        assert loop.run(COUNT, Bounds(max_iterations=3), Until(schema={"const": 2})).met
    assert "has not taken" in caplog.text

"""Time bounds and silence fire although no event arrives, and replay agrees."""

import json
import time

from tests.support.kafka import decisions, eventually, records, send
from tests.support.workers import Worker, drain, published, replayed


def step(session_id, n):
    return {"session_id": session_id, "tool": "read", "args": f"part{n}.py", "output": f"text {n}"}


def story(connection):
    return [(each.session_id, each.action, each.strategy) for each in decisions(connection)]


def policy_file(tmp_path, text):
    (tmp_path / "policy.toml").write_text(text)
    return "--policy", tmp_path / "policy.toml"


def test_a_time_bound_fires_after_a_restart(spawn, cli, connection):
    first = Worker(spawn).ready()
    send(
        connection, [{"session_id": "slow", "type": "session_start", "bounds": {"max_seconds": 4}}]
    )
    drain(connection)
    assert first.process.stop() == 0
    Worker(spawn)
    eventually(lambda: ("slow", "stop", "bound_time") in story(connection))
    start, *ticks = records(connection, connection.topics.events)
    assert {json.loads(tick.value)["type"] for tick in ticks} == {"tick"}
    assert len(ticks) <= 4 and ticks[-1].timestamp - start.timestamp >= 4000
    assert replayed(cli, "--from-topic") == published(connection)


def test_silence_warns_then_escalates(spawn, cli, connection, tmp_path):
    policy = policy_file(tmp_path, "[defaults.silence]\nwarn_seconds = 1\nescalate_seconds = 6")
    Worker(spawn, *policy).ready()
    ended = {"session_id": "done", "type": "session_end"}
    send(connection, [step("hung", 1), step("done", 1), ended])
    eventually(lambda: len(story(connection)) == 2)
    assert story(connection) == [("hung", "warn", "silence"), ("hung", "escalate", "silence")]
    assert replayed(cli, "--from-topic", *policy) == published(connection)


def test_a_backlog_raises_no_false_alarm(spawn, connection, tmp_path):
    """The worker meets the first event long after its deadline, and the last much later still."""
    rules = "[defaults]\nsilence.warn_seconds = 2\ncircuit_breaker.enabled = false"
    start = {"session_id": "busy", "type": "session_start", "bounds": {"max_seconds": 2}}
    calls = [step("busy", n) | {"output": f"{n} " * 1000} for n in range(4000)]
    send(connection, [start, *calls, {"session_id": "busy", "type": "session_end"}])
    time.sleep(2.5)  # the backlog has to be this old
    Worker(spawn, *policy_file(tmp_path, rules))
    send(connection, [step("hung", 1)])
    eventually(lambda: story(connection))
    drain(connection)
    assert {session_id for session_id, _, _ in story(connection)} == {"hung"}

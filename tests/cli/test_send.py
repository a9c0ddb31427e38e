import gzip
import json
import subprocess

from loopwarden.client.routing import belongs
from loopwarden.schemas import decode_event, event_from
from tests.support.kafka import eventually, records


def lines(events):
    return "".join(json.dumps(event) + "\n" for event in events)


def test_events_go_unaltered_in_order_and_holds_go_everywhere(cli, connection, tmp_path):
    calls = [
        {"session_id": f"run-{n % 7}", "tool": "t", "args": {"password": f"p{n}"}}
        for n in range(2000)
    ]
    calls[9]["output"] = "x" * 3_000_000
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(lines(calls).encode()))
    (tmp_path / "b.jsonl").write_text(lines([{"session_id": "*", "type": "hold", "kind": "pause"}]))

    done = cli("send", tmp_path, "--partitions", 3)

    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert "Sent 2,001 events" in done.stderr
    found = records(connection, connection.topics.events)
    assert all(belongs(decode_event(r.value), r.key, r.partition, 3) for r in found)
    assert sorted(r.partition for r in found if r.key == b"*") == [0, 1, 2]
    for session in {call["session_id"] for call in calls}:
        expected = [event_from(call) for call in calls if call["session_id"] == session]
        assert [decode_event(r.value) for r in found if r.key == session.encode()] == expected


def test_a_missing_file_fails_the_command_but_not_the_other_files(cli, connection, tmp_path):
    events = lines([{"session_id": "s", "tool": "t"}])
    done = cli("send", tmp_path / "absent.jsonl", "-", input=events)
    assert done.returncode == 1
    assert "absent.jsonl" in done.stderr and "Traceback" not in done.stderr
    assert len(records(connection, connection.topics.events)) == 1


def test_what_comes_down_a_pipe_is_sent_before_the_pipe_ends(spawn, connection):
    sender = spawn("send", "-", stdin=subprocess.PIPE)
    with sender.stdin as pipe:
        pipe.write(lines([{"session_id": "s", "tool": "t"}] * 2).encode())
        pipe.flush()
        eventually(lambda: len(records(connection, connection.topics.events)) == 2, 20)
    assert sender.wait(60) == 0


def test_a_model_turn_is_priced_unless_it_has_a_cost(cli, connection):
    turn = {"type": "model_turn", "session_id": "s", "model": "gpt-4o", "input_tokens": 1000}
    assert cli("send", "-", input=lines([turn, turn | {"cost_usd": 0}])).returncode == 0
    sent = [decode_event(r.value) for r in records(connection, connection.topics.events)]
    assert [event.cost_usd for event in sent] == [0.0025, 0]

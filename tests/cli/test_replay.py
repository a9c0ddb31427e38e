"""`replay` and `convert`, as a person uses them."""

import gzip
import json
import time

import pytest
from click.testing import CliRunner

from loopwarden.cli import progress
from loopwarden.cli.main import main
from loopwarden.client.kafka import admin, producer
from loopwarden.client.routing import partition_of
from loopwarden.schemas import decode_decision, encode
from loopwarden.schemas.events import Hold
from tests.support import kafka
from tests.support.data import DATA, needs
from tests.support.kafka import looping
from tests.support.transcripts import FIXTURES, write_lines


def replay(*arguments):
    return CliRunner().invoke(main, ["replay", *map(str, arguments)], catch_exceptions=False)


def rows(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def actions(result):
    return [(row["session_id"], row["action"]) for row in rows(result)]


@pytest.fixture
def runs(tmp_path):
    events = [*looping("stuck", 7, tokens=1000, cost_usd=0.25), *looping("fine", 2)]
    (tmp_path / "runs.jsonl").write_bytes(b"\n".join(map(encode, events)))
    return tmp_path / "runs.jsonl"


def test_decisions_for_a_person_with_a_summary(runs):
    result = replay(runs)
    assert [line.split()[:3] for line in result.stdout.splitlines()] == [
        ["WARN", "stuck", "#2"],
        ["STOP", "stuck", "#4"],
    ]
    assert "events: 9 calls read from 1 file, 0 lines skipped" in result.stderr
    assert "2 sessions: 1 stopped" in result.stderr
    assert "2 calls, 2,000 tokens, $0.50" in result.stderr


def test_convert_pipes_into_replay_and_standard_input_may_be_gzipped(cli, runs):
    converted = cli("convert", runs, FIXTURES, text=False)
    piped = cli("replay", "-", "--json", input=gzip.compress(converted.stdout), text=False)
    assert (converted.returncode, piped.returncode) == (0, 0)
    assert actions(piped) == [("stuck", "warn"), ("stuck", "stop")]


def test_an_unreadable_file_fails_the_command_after_the_others_are_judged(runs, tmp_path):
    result = replay(write_lines(tmp_path / "odd.json", [{"odd": 1}]), runs, "--json")
    assert (result.exit_code, len(rows(result))) == (1, 2)
    assert "odd.json: unknown format" in result.stderr


def test_an_event_that_the_core_refuses_stops_nothing(runs, tmp_path):
    start = {"session_id": "s", "type": "session_start", "contract": {"schema": {"type": 7}}}
    result = replay(write_lines(tmp_path / "start.jsonl", [start]), runs, "--json")
    assert len(rows(result)) == 2 and "start.jsonl:1: " in result.stderr


def test_labels_give_both_scores_for_each_source(runs, tmp_path):
    outcomes = {"stuck": "failure", "fine": "success"}
    lines = [{"session_id": name, "outcome": end, "source": "ci"} for name, end in outcomes.items()]
    labels = write_lines(tmp_path / "labels.jsonl", lines)
    table = replay(tmp_path, "--labels", labels).stdout.splitlines()
    assert table[1].split() == ["ci", "1", "0.00%", "1", "28.6%"]
    total = rows(replay(runs, "--labels", labels, "--json"))[-1]
    assert (total["source"], total["false_stops"], total["saved"]) == ("all", 0, 2 / 7)
    assert "no run has a label" in replay(runs, "--score").stderr


def test_compare_shows_the_sessions_that_change_and_what_is_involved(runs, tmp_path):
    (tmp_path / "other.toml").write_text("[tools.bash]\nexempt = true\n")
    [change] = rows(replay(runs, "--compare", tmp_path / "other.toml", "--json"))
    assert (change["session_id"], change["change"]) == ("stuck", "no longer stopped")
    assert change["saved"] == {"calls": -2, "tokens": -2000, "cost_usd": -0.5}
    back = replay(runs, "--policy", tmp_path / "other.toml", "--compare", "default")
    assert back.stdout.split()[-3:] == ["+2", "+2,000", "+$0.50"]
    assert "1 newly stopped: 2 calls, 2,000 tokens, $0.50 saved" in back.stderr
    assert rows(replay(runs, "--compare", "default", "--json")) == []


def test_a_timeline_marks_the_offending_calls(runs):
    lines = replay(runs, "--session", "stuck").stdout.splitlines()
    assert [line.split()[0] for line in lines] == [*">>>", "WARN", *">>", "STOP", "5", "6"]
    assert "the sessions include stuck" in replay(runs, "--session", "stu").stderr


@pytest.mark.parametrize("view", [(), ("--session", "[b]\x1b[2J"), ("--compare", "cautious")])
def test_what_an_agent_wrote_stays_text(tmp_path, view):
    events = looping("[b]\x1b[2J", 7, tool="\x1b]0;x\a", output="[/red]\x1b[31m")
    (tmp_path / "e.jsonl").write_bytes(b"\n".join(map(encode, events)))
    result = replay(tmp_path / "e.jsonl", *view)
    assert "[b]" in result.stdout and "\x1b" not in result.output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "either files or --from-topic"),
        (("a.jsonl", "--since", "2h"), "go with --from-topic"),
        (("--from-topic", "--since", "03/02/2026"), "expected ISO 8601"),
        (("--from-topic", "--since", "1h", "--until", "2h"), "earlier than --until"),
    ],
)
def test_mistaken_options_are_explained(arguments, message):
    result = replay(*arguments)
    assert result.exit_code == 2 and message in result.stderr


def test_long_work_shows_its_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    with progress.progress(lambda: (1, 4, 1200), "calls"):
        assert kafka.eventually(lambda: capsys.readouterr().err) == "Calls read: 1,200 (25%)\n"


@needs("corpus")
def test_a_folder_of_recorded_runs_is_scored_by_source():
    result = replay(DATA / "corpus", "--labels", DATA / "corpus" / "labels.jsonl", "--json")
    *sources, total = rows(result)
    assert (result.exit_code, len(sources)) == (0, 14)
    assert total["successes"] + total["failures"] == 2173


def from_topic(connection, *arguments):
    where = ("--broker", connection.broker, "--prefix", connection.prefix)
    return replay("--from-topic", *where, "--json", *arguments)


def test_a_time_range_is_replayed_with_no_group_and_nothing_published(connection):
    async def groups():
        async with admin(connection) as client:
            return [name for name, *_ in await client.list_consumer_groups()]

    kafka.send(connection, looping("early"))
    between = max(r.timestamp for r in kafka.records(connection, connection.topics.events)) + 1
    kafka.eventually(lambda: time.time() * 1000 > between + 1)
    kafka.send(connection, looping("late", 3))
    moment = (between + 0.5) / 1000
    assert actions(from_topic(connection, "--since", moment)) == [("late", "warn")]
    assert actions(from_topic(connection, "--until", moment)) == [
        ("early", "warn"),
        ("early", "stop"),
    ]
    assert len(rows(from_topic(connection, "--since", "1h"))) == 3
    assert kafka.decisions(connection) == []
    assert not any(name.startswith(connection.prefix) for name in kafka.run(groups()))


def test_the_topic_gives_exactly_the_decisions_of_a_worker(connection, spawn):
    async def send_raw():
        async with producer(connection) as client:
            topic = connection.topics.events
            count = len(await client.partitions_for(topic))
            wrong = (partition_of(b"astray", count) + 1) % count
            for event in looping("astray", tool="grep"):
                await client.send_and_wait(topic, encode(event), b"other", wrong)
            await client.send_and_wait(topic, b"not JSON", b"x")

    timed = {"session_id": "slow", "type": "session_start", "bounds": {"max_seconds": 1}}
    outage = Hold(session_id="*", kind="outage", tool="api")
    kafka.send(
        connection,
        [*looping("stuck"), timed, outage, *looping("held", 9, tool="api", status="error")],
    )
    kafka.run(send_raw())
    spawn("worker")

    def stopped():
        return {decision.session_id for decision in kafka.decisions(connection) if decision.halts}

    kafka.eventually(lambda: stopped() == {"stuck", "astray", "slow"}, 120)
    result = from_topic(connection)
    replayed = {d.id: d for d in map(decode_decision, result.stdout.splitlines())}
    kafka.eventually(lambda: replayed == {d.id: d for d in kafka.decisions(connection)}, 20)
    assert "1 skipped as invalid, 5 under a wrong key" in result.stderr

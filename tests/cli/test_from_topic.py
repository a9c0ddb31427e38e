"""The commands on past runs, on the events topic with its reviews."""

import json
import time

import pytest
from click.testing import CliRunner

from loopwarden.cli.main import main
from loopwarden.schemas import Pardon, SessionEnd, ToolCall, decode_decision, encode
from loopwarden.schemas.decisions import CAUSED_AT_HEADER
from loopwarden.schemas.events import Hold, Review, Stop
from tests.support import kafka
from tests.support.kafka import looping

COMMANDS = ["replay", "convert", "tune", "estimate", "patterns"]


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments, env=None):
    return CliRunner().invoke(main, [*map(str, arguments)], env=env, catch_exceptions=False)


def on_topic(connection, *arguments):
    variables = {"LOOPWARDEN_BROKER": connection.broker, "LOOPWARDEN_PREFIX": connection.prefix}
    return run(*arguments, "--from-topic", env=variables)


def reading(name, files):
    return [ToolCall(session_id=name, tool="read", args=f"{n}.py", output=f"{n}") for n in files]


def end(name, outcome):
    return SessionEnd(session_id=name, outcome=outcome)


def moment_after(connection, events):
    """Send the events, and return a time between them and whatever is sent next."""
    kafka.send(connection, events)
    last = max(record.timestamp for record in kafka.records(connection, connection.topics.events))
    kafka.eventually(lambda: time.time() * 1000 > last + 2)
    return (last + 1.5) / 1000


def reviews_of_stops(connection):
    """What the dashboard would send to call each stop wrong, in order of time."""
    reviews = []
    for record in kafka.records(connection, connection.topics.control):
        if (stop := decode_decision(record.value)).is_kill:
            at = int(dict(record.headers)[CAUSED_AT_HEADER]) / 1000
            about = {"session_id": stop.session_id, "run_id": stop.run_id, "stopped_at": at}
            reviews.append(Review(decision_id=stop.id, verdict="wrong", **about))
    return sorted(reviews, key=lambda review: review.stopped_at)


def test_every_command_labels_a_range_alike_and_so_does_a_file_of_it(connection, spawn, tmp_path):
    before = [*reading("job", range(3)), end("job", "success"), *reading("cut", range(9))]
    since = moment_after(connection, before)
    moment_after(connection, [*looping("job"), end("job", "stopped"), Pardon(session_id="job")])
    inside = [
        *(*reading("cut", [9]), end("cut", "success")),
        *(*reading("job", range(30)), end("job", "failure")),
        *(*reading("job", range(4)), end("job", "success"), *reading("open", range(2))),
        *(Pardon(session_id="nobody"), Hold(session_id="*", kind="outage", tool="api")),
    ]
    until = moment_after(connection, inside)
    kafka.send(connection, [*reading("job", [1]), Stop(session_id="job"), end("open", "success")])
    spawn("worker")
    kafka.eventually(lambda: len(reviews_of_stops(connection)) == 2, 120)
    reviews = reviews_of_stops(connection)
    assert [review.run_id for review in reviews] == ["#2", "#5"]
    kafka.send(connection, reviews)

    span = "--since", since, "--until", until
    expected = "4 runs: 1 labelled by review, 2 by outcome, 1 with no label"
    converted = on_topic(connection, "convert", *span)
    assert expected in converted.stderr
    (tmp_path / "runs.jsonl").write_text(converted.stdout)
    printed = {}
    for command in ["replay", "--score", "--json"], ["tune"], ["estimate", "--json"], ["patterns"]:
        direct, from_file = on_topic(connection, *command, *span), run(*command, "runs.jsonl")
        assert (direct.exit_code, from_file.exit_code) == (0, 0), direct.stderr
        assert expected in direct.stderr and expected in from_file.stderr
        assert "left out 1 run whose start was not read" in direct.stderr
        assert direct.stdout == from_file.stdout
        printed[command[0]] = direct.stdout
    total = json.loads(printed["replay"].splitlines()[-1])
    assert (total["successes"], total["successes_stopped"], total["failure_calls"]) == (2, 1, 30)
    assert json.loads(printed["estimate"])["bounds"]["max_iterations"] == 6
    assert "Good but cut short by a stop: 1 run" in printed["tune"]

    compared = on_topic(connection, "replay", "--compare", "cautious", "--score", "--json", *span)
    change = json.loads(compared.stdout)
    assert (change["change"], change["outcome"]) == ("no longer stopped", "success")
    assert "Before: false stops 50.00%" in compared.stderr
    assert "After: false stops 0.00%" in compared.stderr


@pytest.mark.parametrize("events", [[], looping("stuck")], ids=["empty", "unlabelled"])
def test_with_no_labels_each_command_says_how_to_get_some(connection, events):
    kafka.send(connection, events)
    for name in COMMANDS:
        result = on_topic(connection, name, *["--score"] * (name == "replay"))
        assert result.exit_code == (name not in ("convert", "patterns"))
        assert "0 labelled by review, 0 by outcome" in result.stderr
        assert result.stderr.count("review stops in the dashboard") == 1


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize(
    "variable", ["BROKER=nonsense", "SASL_MECHANISM=x", "SASL_USERNAME=alone", "TLS=perhaps"]
)
def test_a_broken_kafka_variable_matters_only_for_the_topic(name, variable, tmp_path):
    events = [*reading("job", range(3)), end("job", "success")]
    (tmp_path / "runs.jsonl").write_bytes(b"\n".join(map(encode, events)))
    env = dict([f"LOOPWARDEN_{variable}".split("=")])
    assert run(name, "runs.jsonl", env=env).exit_code == 0
    refused = run(name, "--from-topic", env=env)
    assert refused.exit_code and variable.split("=")[0].split("_")[0] in refused.stderr.upper()


@pytest.mark.parametrize("name", COMMANDS)
def test_mistaken_sources_are_explained(name):
    for arguments, message in [
        ((), "either files or --from-topic"),
        (("a.jsonl", "--from-topic"), "either files or --from-topic"),
        (("a.jsonl", "--until", "2h"), "go with --from-topic"),
        (("--from-topic", "--since", "1h", "--until", "2h"), "earlier than --until"),
    ]:
        result = run(name, *arguments)
        assert result.exit_code == 2 and message in result.stderr

"""Model turns in the commands that read past runs."""

import json

import pytest
from click.testing import CliRunner

from loopwarden.cli.main import main
from loopwarden.client import Prices
from loopwarden.schemas import ModelTurn
from tests.support import kafka
from tests.support.transcripts import write_lines


def run(*arguments, **options):
    return CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False, **options)


def rows(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def turn(text, **fields):
    usual = {"type": "model_turn", "session_id": "s", "model": "mine", "input_tokens": 10**6}
    return usual | {"text": text} | fields


def call(number):
    return {"session_id": "s", "tool": "read", "args": number, "output": f"page {number}"}


@pytest.fixture
def flags(tmp_path):
    """A bound of two turns."""
    (tmp_path / "policy.toml").write_text("[defaults.bounds]\nmax_cost_usd = 2")
    (tmp_path / "prices.toml").write_text("mine = { input = 1, output = 1 }")
    return "--policy", tmp_path / "policy.toml", "--prices", tmp_path / "prices.toml"


@pytest.fixture
def chat(tmp_path):
    texts = ["\x1b[2J[red]One", "Two", "Three"]
    return write_lines(tmp_path / "chat.jsonl", map(turn, texts))


def test_a_session_that_only_talks_is_stopped_and_what_came_after_is_told(chat, flags):
    result = run("replay", chat, *flags)
    assert result.stdout.splitlines()[-1].split()[:3] == ["STOP", "s", "#1"]
    assert "0 calls, 1 model turn, 1,000,000 tokens, $1.00" in result.stderr
    assert "warning" not in result.stderr


def test_the_timeline_shows_turns_and_their_text_stays_text(chat, flags):
    shown = run("replay", chat, *flags, "--session", "s")
    assert "[model_turn] mine, 1,000,000 tokens, $1.00" in shown.stdout
    assert "[red]One" in shown.stdout and "\x1b" not in shown.stdout
    assert "0 calls, 3 model turns, 3,000,000 tokens, $3.00" in shown.stderr
    second = rows(run("replay", chat, *flags, "--session", "s", "--json"))[1]
    assert (second["text"], second["model"], second["cost_usd"]) == ("Two", "mine", 1)


def test_a_stop_on_a_turn_is_scored_in_calls(tmp_path, flags):
    end = {"type": "session_end", "session_id": "s", "outcome": "failure"}
    events = [turn("a"), call(1), turn("b"), call(2), turn("c"), call(3), turn("d"), end]
    path = write_lines(tmp_path / "run.jsonl", events)
    score = rows(run("replay", path, *flags, "--score", "--json"))[-1]
    assert (score["failure_calls"], score["calls_saved"]) == (3, 2)


def test_an_unfed_bound_and_a_model_with_no_price_are_each_told_once(tmp_path, flags):
    events = [turn(text, session_id=name) for name in "ab" for text in ("One", "Two", "Three")]
    told = run("replay", write_lines(tmp_path / "runs.jsonl", events), *flags[:2]).stderr
    assert told.count("nothing feeds max_cost_usd in 2 runs") == told.count("mine") == 1


def test_convert_takes_prices_from_the_variable_and_names_a_bad_file(chat, flags):
    result = run("convert", chat, env={"LOOPWARDEN_PRICES": str(flags[3])})
    assert [row["cost_usd"] for row in rows(result)] == [1, 1, 1]
    bad = run("convert", chat, "--prices", flags[1])
    assert bad.exit_code == 1 and "policy.toml" in bad.stderr


def test_a_command_does_not_silence_prices_for_the_rest_of_the_process(chat, caplog):
    run("replay", chat)
    Prices().priced(ModelTurn(session_id="s", model="mine", tokens=1))
    assert caplog.text.count("has no price") == 1


def test_patterns_has_nothing_to_say_of_prices(chat, tmp_path):
    result = run("patterns", chat, "--out", tmp_path / "out", env={"LOOPWARDEN_PRICES": "missing"})
    assert result.exit_code == 0 and "price" not in result.stderr.replace(str(tmp_path), "")


def test_a_sum_just_under_ten_cents_is_shown_as_ten_cents(tmp_path):
    path = write_lines(tmp_path / "run.jsonl", [turn(n, cost_usd=0.01) for n in "abcdefghij"])
    assert "tokens, $0.10;" in run("replay", path, "--session", "s").stderr


def test_files_are_told_once_that_no_budget_applies(chat, flags):
    flags[1].write_text('[budgets.all]\nmax_cost_usd = 1\nper = "day"')
    result = run("replay", chat, *flags)
    assert result.stderr.count("budgets across sessions apply only with --from-topic") == 1
    assert "STOP" not in result.stdout


def test_the_topic_is_never_priced_again(connection, flags):
    kafka.send(connection, [ModelTurn(session_id="s", model="gpt-4o", input_tokens=10**7)])
    where = ("--from-topic", "--broker", connection.broker, "--prefix", connection.prefix)
    result = run("replay", *where, *flags[:2])
    assert (result.exit_code, result.stdout) == (0, "") and "no price for gpt-4o" in result.stderr
    assert run("replay", *where, *flags).exit_code == 2

"""Events, decisions and policy files of format 1 keep their meaning, and are written as before."""

import json
import tomllib
from pathlib import Path

import msgspec
import pytest

from loopwarden.schemas import decode_decision, decode_event, encode, load_policy

FOLDER = Path(__file__).parent / "format-1"


def lines(name):
    return (FOLDER / name).read_bytes().splitlines()


def part_of(table, shape):
    """Only those settings of `table` that `shape` has, since a later release may have more."""
    return {
        key: part_of(table[key], value) if isinstance(value, dict) else table[key]
        for key, value in shape.items()
    }


@pytest.mark.parametrize("line", lines("every-event.jsonl"), ids=lambda e: json.loads(e)["type"])
def test_an_event_is_read_and_written_back_to_the_byte(line):
    assert encode(decode_event(line)) == line


@pytest.mark.parametrize("line", lines("every-decision.jsonl"), ids=lambda d: json.loads(d)["id"])
def test_a_decision_is_read_and_written_back_to_the_byte(line):
    assert encode(decode_decision(line)) == line


def test_a_policy_with_every_setting_keeps_its_hash():
    assert load_policy(FOLDER / "every-setting.toml").hash == "66babf080b70"


def test_a_policy_with_every_setting_keeps_its_meaning():
    path = FOLDER / "every-setting.toml"
    policy, written = load_policy(path), tomllib.loads(path.read_text())["defaults"]

    def settings(agent, tool):
        return part_of(json.loads(msgspec.json.encode(policy.rules(agent, tool))), written)

    assert policy.idle_seconds == 7200
    assert settings(None, None) == written
    ladder = {"warn": 6, "stop": 12, "escalate": 16, "forgive": 1}
    assert settings("team-red", "bash") == written | {"ladder": ladder}

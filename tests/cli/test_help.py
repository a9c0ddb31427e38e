import pytest
from click import Option
from click.testing import CliRunner

from loopwarden.cli.main import COMMANDS, main

NAMES = [name for names in COMMANDS.values() for name in names]


def help_of(*words):
    return CliRunner().invoke(main, [*words, "--help"], prog_name="loopwarden").stdout


@pytest.mark.parametrize("name", NAMES)
def test_every_option_is_listed(name):
    text = help_of(name)
    options = [each for each in main.get_command(None, name).params if isinstance(each, Option)]
    assert all(each.opts[0] in text for each in options if not each.hidden)
    assert "RANGE" not in text


@pytest.mark.parametrize("words", [["fleet"], ["enforcement", "pause"]])
def test_kafkas_options_come_last_under_their_own_heading(words):
    own, kafka = help_of(*words).split("\nKafka (")
    assert "--broker" in kafka and "--broker" not in own

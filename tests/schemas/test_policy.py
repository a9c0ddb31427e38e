import pickle
import re
import tomllib

import jsonschema
import pytest

from docs.generate import SCHEMAS, settings_table
from loopwarden.schemas import InvalidPolicy, Policy, load_policy
from tests.support.data import ROOT

FORMAT_1 = """
version = 1
preset = "cautious"

[defaults]
similarity_threshold = 0.9
ladder = { stop = 12 }

[agents."team-*"]
shadow = true
ladder = { warn = 5 }

[agents.team-red]
shadow = false
tools.bash.ladder.warn = 7

[tools.bash]
ladder = { warn = 6, escalate = 20 }

[tools."poll_*"]
exempt = true
"""
SCHEMA = jsonschema.Draft202012Validator(SCHEMAS["policy"]())


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "policy.toml").write_bytes(text.encode(encoding))
        return load_policy(tmp_path / "policy.toml")

    return load


def test_layers_apply_from_the_preset_to_an_agents_tool(load):
    rules = load(FORMAT_1).rules
    calls = [(None, None), ("team-blue", "ls"), ("team-blue", "bash"), ("team-red", "bash")]
    assert [rules(*names).ladder.warn for names in calls] == [4, 5, 6, 7]
    assert [rules(*names).shadow for names in calls] == [False, True, True, False]
    assert (rules("team-red", "bash").ladder.stop, rules(None, "poll_job").exempt) == (12, True)
    SCHEMA.validate(tomllib.loads(FORMAT_1))


def test_the_hash_follows_meaning_and_not_spelling(load):
    assert load("# nothing\n[defaults.ladder]\nstop = 7").hash == Policy().hash
    assert load("[defaults.ladder]\nstop = 8").hash != Policy().hash


def test_a_file_saved_on_windows_is_the_same_policy(load):
    assert load(FORMAT_1.replace("\n", "\r\n"), "utf-8-sig").hash == load(FORMAT_1).hash
    with pytest.raises(InvalidPolicy, match="save it as UTF-8"):
        load(FORMAT_1, "utf-16")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "[defaults]\nwindow_sise = 5",
            "defaults.window_sise: unknown key; did you mean `window_s",
        ),
        ("[agents.a.tools.b.ladder]\nstpo = 5", "agents.a.tools.b.ladder.stpo: unknown key"),
        ("[default]", "default: unknown key; did you mean `defaults`?"),
        ("preset = 'eagre'", "expected 'default' or 'eager' or 'cautious'"),
        ("[tools]\nexempt = true", "`exempt` needs the name of what it applies to"),
        ("shadow = true", "shadow: this setting belongs under [defaults]"),
        ("[defaults]\nsimilarity_threshold = 85", "similarity_threshold: Expected `float` <= 1.0"),
        (
            "[tools.b]\nexempt = 'yes'",
            "tools.b.exempt: Expected `bool`, got `str` (the value is 'y",
        ),
        ("[tools.b.bounds]\nmax_tokens = 1", "tools.b.bounds: this applies to a whole session"),
        ("version = 2", "version: Invalid enum value 2"),
    ],
)
def test_a_mistake_is_named_and_the_schema_sees_it_too(load, text, message):
    with pytest.raises(InvalidPolicy, match=rf"policy\.toml: .*{re.escape(message)}"):
        load(text)
    assert not SCHEMA.is_valid(tomllib.loads(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[agents.a.ladder]\nstop = 2", "agents.a.ladder: expected warn <= stop <= escalate"),
        ("[defaults.bounds]\nmax_seconds = nan", "defaults.bounds.max_seconds"),
        (
            "[defaults.silence]\nwarn_seconds = 9\nescalate_seconds = 5",
            "defaults.silence: expected warn_seconds <= escalate_seconds",
        ),
        ("\n[defaults", "at end of document"),
    ],
)
def test_other_mistakes_are_named(load, text, message):
    with pytest.raises(InvalidPolicy, match=message):
        load(text)


def test_a_missing_file_lists_the_presets():
    with pytest.raises(InvalidPolicy, match=r"eagre: No such file .*default, eager, cautious"):
        load_policy("eagre")


def test_the_manual_lists_every_setting_and_its_examples_load(load):
    page = (ROOT / "docs/policy.md").read_text()
    assert settings_table() in page
    assert all(map(load, re.findall(r"```toml\n(.*?)```", page, re.DOTALL)))


def test_the_command_checks_a_file_and_shows_what_applies(cli, tmp_path):
    (path := tmp_path / "p.toml").write_text(FORMAT_1)
    assert load_policy(path).hash in cli("policy", "check", path).stdout
    shown = cli("policy", "show", path, "--agent", "team-red", "--tool", "bash").stdout
    assert Policy(tomllib.loads(shown)).rules(None, None).ladder.warn == 7
    path.write_text("[defaults]\nshadwo = true")
    refused = cli("policy", "check", path)
    assert (refused.returncode, "did you mean `shadow`" in refused.stderr) == (1, True)


def test_resolved_settings_can_be_pickled(load):
    rules = load("[defaults.bounds]\nmax_tokens = 5").rules(None, None)
    assert pickle.loads(pickle.dumps(rules)) == rules


def test_show_keeps_the_budgets(cli, tmp_path):
    path, copy = tmp_path / "policy.toml", tmp_path / "copy.toml"
    path.write_text('[budgets.tenants]\nlabel = "tenant"\nmax_cost_usd = 50\nper = "day"\n')
    copy.write_text(cli("policy", "show", path).stdout)
    assert load_policy(copy).budgets == load_policy(path).budgets != {}

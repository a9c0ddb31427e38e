import pytest

from tests.support.transcripts import FIXTURES, calls, read, write_lines

RAN = "Ran command: `ls`\n\napp.py"


@pytest.fixture
def log(tmp_path):
    """Writes a log from (reply, result, ...) turns."""

    def write(*turns):
        messages = [{"role": "user", "content": "Go"}]
        for reply, *results in turns:
            messages.append({"role": "assistant", "content": reply})
            messages += (
                r if type(r) is dict else {"role": "system", "content": r} for r in results
            )
        stamped = [{"timestamp": "2026-03-02T10:00:00"} | message for message in messages]
        return write_lines(tmp_path / "log.jsonl", stamped)

    return write


def test_three_syntaxes_mix_in_one_log():
    shell, patch, again = calls(FIXTURES / "gptme.jsonl")
    assert (shell.tool, patch.tool, again.tool) == ("shell", "patch", "shell")
    assert patch.args["path"] == "app.py"
    assert patch.args["patch"].startswith("<<<<<<< ORIGINAL\na < b")


def test_a_call_is_the_same_in_every_syntax(log):
    replies = [
        "```save a.py\nx = 1\n```",
        "<tool-use>\n<save args='a.py'>\nx = 1\n</save>\n</tool-use>",
        '<function_calls><invoke name="save" args="a.py">x = 1</invoke></function_calls>',
        '<function_calls><invoke name="save"><parameter name="path">a.py</parameter>\n'
        '<parameter name="content">x = 1</parameter></invoke></function_calls>',
        '@save(c1): {\n  "path": "a.py", "content": "x = 1"}',
    ]
    found = calls(log(*((reply, "Saved to a.py") for reply in replies)))
    assert [call.args for call in found] == [{"path": "a.py", "content": "x = 1"}] * 5


@pytest.mark.parametrize(
    ("reply", "results", "tools"),
    [
        ("```bash\nls\n```", [RAN], ["shell"]),
        ("```bash\nls\n```", [], []),
        ("```bash\nls\n```", ["<system_warning>Token usage: 5%</system_warning>"], []),
        ("```python\nx = 1\n```\n```bash\nls\n```", [RAN], ["shell"]),
        ("```python\nx = 1\n```", ["Executed code block."], ["ipython"]),
        ("```bash\nls\n```\n```save a\nx\n```", ["Saved to a"], ["save"]),
        ("```save a.md\n```shell\nls\n```\n```", ["Saved to a.md"], ["save"]),
        ("````save a.md\n```\n@shell(c): {}\n```\n````", ["Saved to a.md"], ["save"]),
        ("```shell\nls\n``````shell\npwd\n```", [RAN, RAN], ["shell", "shell"]),
        ("<think>\n```shell\nrm a\n```\n</think>\n```read a\n```", ["text"], ["read"]),
        ("```xml\n<tool-use><shell>ls</shell></tool-use>\n```", [RAN], ["shell"]),
        ("<tool-use><shell>ls</shell><read args='a'/></tool-use>", [RAN, "x"], ["shell", "read"]),
        ('@shell(c1): {"command": "echo }"}\n@read(c2): {"path": oops}', [], ["shell", "read"]),
        ("```shell\nls\npwd\n```", [RAN, RAN], ["shell"]),
    ],
)
def test_only_what_ran_is_a_call(log, reply, results, tools):
    assert [call.tool for call in calls(log((reply, *results)))] == tools


def test_a_saved_file_keeps_a_block_that_names_no_language(log):
    text = "Run:\n\n```\nmake\n```\n\nThen wait.\n"
    reply = f"```save a.md\n{text}\n```\nNext:\n```shell\nls\n```"
    save, shell = calls(log((reply, "Saved to a.md", RAN)))
    assert (save.args["content"], shell.args) == (text, {"command": "ls"})


def test_an_unanswered_fence_in_an_xml_log_is_an_example(log):
    turns = ("<tool-use><shell>ls</shell></tool-use>", RAN), ("It gave:\n```shell\napp.py\n```",)
    assert len(calls(log(*turns))) == 1


def test_results_find_their_calls_by_id(log):
    results = [{"role": "system", "content": name, "call_id": name} for name in "ba"]
    found = calls(log(('@read(a): {"path": "a"}\n@read(b): {"path": "b"}', *results)))
    assert [call.output for call in found] == ["a", "b"]


def test_a_clock_that_stands_still_does_not_make_calls_parallel(log):
    found = calls(log(*[("```shell\nls\n```", RAN)] * 3))
    assert [call.ts is None for call in found] == [False, True, True]


def test_a_syntax_that_is_not_known_is_reported_even_beside_one_that_is(log):
    _, report = read(log(("```shell\nls\n```", RAN), ("!shell ls", RAN)))
    assert "follows no call" in report.warnings[0]

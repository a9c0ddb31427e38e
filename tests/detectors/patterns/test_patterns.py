"""Each pattern's definition, and what looks like it and is not."""

import pytest

from tests.support.patterns import call, edit, found, look, sh

MISSING = "Error: no such user"
PLAN = call("TodoWrite", {"todos": [{"content": "Fix the parser", "status": "pending"}]})


def user(name, output):
    return call("get_user", {"name": name}, output)


def test_a_retry_succeeds_or_fails_with_its_attempt():
    calls = user("Ann", MISSING), user("Anne", MISSING), *look(2), user("Anna", "id 7")
    assert found("retry", *calls) == [((0, 1), False), ((1, 4), True)]


@pytest.mark.parametrize(
    ("failed", "again"),
    [
        ("make", "make -j1 VERBOSE=1"),
        ("python app.py", "python3 app.py"),
        ("pip install requets", "pip install requests"),
        ("cd /app && cat config.yml", "cd /app && cat config/settings.yaml"),
        ("apt-get install jq", "sudo apt-get install jq"),
        ("pytest tests/", "python -m pytest tests/"),
        ("git push", "git push --set-upstream origin topic"),
    ],
)
def test_an_adjusted_command_is_a_retry(failed, again):
    assert found("retry", sh(failed, status="error"), sh(again, status="ok")) == [((0, 1), True)]


@pytest.mark.parametrize(
    "calls",
    [
        [user("Ann", MISSING), user("Ann", MISSING)],
        [user("Ann", "id 7"), user("Anne", "id 8")],
        [user("Ann", MISSING), call("get_order", {"name": "Anne"})],
        [user("Ann", MISSING), *look(3), user("Anne", "id 8")],
        [sh("pytest tests/", status="error"), sh("cat src/parser.py")],
        [edit("a.py", status="error"), edit("b.py")],
        [call("get_user", None, MISSING), call("get_user", "__REDACTED__", "id 8")],
        [sh("cat a.py", "12: raise ValueError('no such user')"), sh("cat b.py")],
    ],
)
def test_not_a_retry(calls):
    assert found("retry", *calls) == []


@pytest.mark.parametrize(
    "output",
    [
        "Traceback (most recent call last):\n  ...\nKeyError: 'id'",
        "bash: mkae: command not found",
        '{"output": "", "exit_code": 2, "error": null}',
        "[The command completed with exit code 1.]",
        "Exit code 127\n",
        {"error": "not allowed"},
    ],
)
def test_a_failure_shows_in_the_output_where_there_is_no_status(output):
    assert found("retry", user("Ann", output), user("Anne", None)) == [((0, 1), None)]


def test_verify_looks_three_steps_back():
    assert found("verify", edit(), *look(2), sh("pytest", "3 passed")) == [((0, 3), True)]
    assert found("verify", edit(), *look(3), sh("pytest", "3 passed")) == []


def test_one_check_verifies_several_changes_once():
    calls = edit("a.py"), edit("b.py"), sh("pytest", "ok"), sh("mypy .", "ok")
    assert found("verify", *calls) == [((0, 1, 2), True)]


def test_a_failing_check_fails_even_behind_a_pipe():
    check = sh("pytest | tail -1", "2 failed, 3 passed in 0.1s", "ok")
    assert found("verify", edit(), check) == [((0, 1), False)]


@pytest.mark.parametrize(
    "command",
    [
        "cd app && uv run pytest -q",
        "python -m unittest discover",
        "./tests/runtests.py auth",
        "python reproduce_issue.py",
        "npm run lint",
        "npx tsc --noEmit",
        "cargo clippy",
        "go test ./...",
        "make check",
        "CI=1 timeout 60 ruff check .",
    ],
)
def test_checks(command):
    assert found("verify", edit(), sh(command, status="ok")) == [((0, 1), True)]


@pytest.mark.parametrize(
    "command",
    [
        "pip install pytest",
        "grep -r pytest .",
        "cat tests/test_app.py",
        "git commit -m 'run pytest; npm test'",
        "pytest --version",
        "test -f app.py",
        "bash train_and_test_model.sh",
        "cat > notes.md <<EOF\npytest\nEOF",
    ],
)
def test_not_checks(command):
    assert found("verify", edit(), sh(command, status="ok")) == []


def test_there_must_be_a_change_to_verify():
    assert found("verify", edit(status="error"), sh("pytest")) == []
    assert found("verify", edit("test_it.py"), sh("python test_it.py")) == []


def test_refine_is_reported_once_at_the_third_smaller_edit():
    calls = edit(size=900), edit("other.py"), edit(size=300), edit(size=80), edit(size=10)
    assert found("refine", *calls) == [((0, 2, 3), None)]


@pytest.mark.parametrize(
    "calls",
    [
        [edit(size=900), edit(size=300)],
        [edit(size=80), edit(size=300), edit(size=900)],
        [edit(size=300)] * 3,
        [edit("a.py", 900), edit("b.py", 300), edit("c.py", 80)],
        [edit(size=900), edit(size=300, status="error"), edit(size=80)],
        [edit(size=900), edit(size=300), sh("git reset --hard"), edit(size=80)],
    ],
)
def test_not_a_refine(calls):
    assert found("refine", *calls) == []


@pytest.mark.parametrize(
    ("output", "args"),
    [
        ("src/billing/invoice.py:12: def total", {"path": "/repo/src/billing/invoice.py"}),
        ({"orders": ["#W4471920"]}, {"order": "#W4471920"}),
        ("NameError: name 'load_config' is not defined", {"pattern": "def load_config"}),
        ("See https://docs.test/guide/setup.html.", {"url": "https://docs.test/guide/setup.html"}),
        ("a1b2c3d4 Fix the parser", "show a1b2c3d4"),
        ("It was written by Ursula Le Guin in 1969", "Ursula Le Guin"),
    ],
)
def test_chain(output, args):
    calls = call("find", "it", output), call("use", args, status="ok")
    assert found("chain", *calls) == [((0, 1), True)]


@pytest.mark.parametrize(
    ("output", "args"),
    [
        ("/home/ann/project_2/a.py", {"path": "/home/ann/project_2/b.py"}),
        ("/home/ann/project_2/a.py", {"path": "/home/ann/project_2"}),
        ("/home/ann/project_2", {"path": "/home/ann/project_2/notes.md"}),
        ("lib/utils.py", {"path": "tests/utils.py"}),
        ("At http://10.0.0.12:8023/issues", {"url": "http://10.0.0.12:8023/admin"}),
        ("Command executed successfully", "echo successfully executed"),
        ("#!/usr/bin/env python3", "python3 --version"),
        ("order W44719205", {"order": "W4471920"}),
        (None, {"order": "W4471920"}),
    ],
)
def test_a_shared_prefix_or_boilerplate_is_no_chain(output, args):
    assert found("chain", call("find", "it", output), call("use", args)) == []


def test_what_the_agent_wrote_itself_is_not_passed_on():
    assert found("chain", edit("parser.py", output="Saved parser.py"), sh("cat parser.py")) == []
    echoed = "mkdir out\ntouch out/report.csv"
    assert found("chain", sh(echoed, f"$ {echoed}"), sh("cat out/report.csv")) == []


def test_a_chain_joins_neighbours_only():
    assert found("chain", sh("ls src", "parser.py"), *look(), sh("cat parser.py")) == []


def test_decompose_is_a_plan_and_its_first_steps():
    assert found("decompose", PLAN, sh("ls"), edit(), *look(3)) == [((0, 1, 2), True)]
    assert found("decompose", PLAN, sh("ls"), edit(status="error")) == [((0, 1, 2), False)]
    thought = call("think", {"thought": "My plan:\n1. Read the code\n2. Fix it"})
    assert found("decompose", thought, *look(2)) == [((0, 1, 2), True)]


def test_not_a_decompose():
    ticked = call("TodoWrite", {"todos": [{"content": "Fix the parser", "status": "completed"}]})
    assert found("decompose", PLAN, sh("ls")) == []
    assert found("decompose", ticked, *look(2)) == []
    assert found("decompose", call("think", {"thought": "It may be the cache"}), *look(2)) == []
    assert len(found("decompose", PLAN, *look(2), PLAN, *look(2))) == 1


@pytest.mark.parametrize(
    "command",
    [
        "git reset --hard HEAD~1",
        "git checkout -- .",
        "git checkout src/app.py",
        "git checkout HEAD -- Makefile",
        "git restore app.py",
        "git stash",
        "git revert --no-edit HEAD",
        "cp app.py.bak app.py",
    ],
)
def test_branch(command):
    assert found("branch", edit(), sh(command), edit()) == [((1,), None)]


@pytest.mark.parametrize(
    "command",
    [
        "git checkout main",
        "git checkout -b fix.parser",
        "git checkout v2.9.0 -- app.py",
        "git reset --soft HEAD~1",
        "git reset app.py",
        "git restore --staged app.py",
        "git stash && pytest && git stash pop",
        "echo 'git reset --hard'",
        "cp app.py app.py.bak",
    ],
)
def test_not_a_branch(command):
    assert found("branch", edit(), sh(command), edit()) == []


def test_a_branch_needs_work_to_throw_away():
    reset = sh("git reset --hard")
    assert found("branch", reset, edit(), reset, reset, edit()) == [((2,), None)]
    assert found("branch", edit(), sh("git reset --hard", status="error")) == []


@pytest.mark.parametrize(
    "message",
    [
        call("vent", {"message": "The build is broken"}),
        call("gh", {"command": "issue create --title Stuck"}),
        sh("gh pr comment 12 --body 'Need help'"),
        sh("echo help | mail -s Stuck team"),
        call("send_email", {"to": "team"}),
        call("mcp__github__create_issue", {"title": "Stuck"}),
        call("transfer_to_human_agents", {"summary": "Stuck"}),
    ],
)
def test_escalate_counts_only_after_the_third_step(message):
    assert found("escalate", *look(3), message) == [((3,), True)]
    assert found("escalate", *look(3), message | {"status": "error"}) == [((3,), False)]
    assert found("escalate", *look(2), message) == []


@pytest.mark.parametrize(
    "reading", [sh("gh issue view 12"), call("search_email", "x"), call("create_event", "x")]
)
def test_not_an_escalation(reading):
    assert found("escalate", *look(3), reading) == []

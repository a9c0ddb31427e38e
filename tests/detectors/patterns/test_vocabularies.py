"""One session, told in each runtime's tools, shows the same patterns."""

import pytest

from tests.support.patterns import call, instances

FILE = "src/app.py"
TODO = [{"content": "Fix the parser", "status": "pending"}]


def patch(text):
    return f"*** Begin Patch\n*** Update File: {FILE}\n@@\n+{text}\n*** End Patch"


# For each runtime: how it runs a command, edits a file and writes a plan.
RUNTIMES = {
    "gptme": (
        lambda command: ("shell", {"command": command}),
        lambda text: ("patch", {"path": FILE, "patch": text}),
        ("todo", {"content": 'add "Fix the parser"'}),
    ),
    "claude-code": (
        lambda command: ("Bash", {"command": command, "description": "Run it"}),
        lambda text: ("Edit", {"file_path": FILE, "old_string": "a", "new_string": text}),
        ("TodoWrite", {"todos": TODO}),
    ),
    "codex": (
        lambda command: ("exec_command", {"cmd": command, "workdir": "/repo"}),
        lambda text: ("apply_patch", patch(text)),
        ("update_plan", {"plan": [{"step": "Fix the parser", "status": "in_progress"}]}),
    ),
    "codex, older": (
        lambda command: ("shell", {"command": ["bash", "-lc", command]}),
        lambda text: ("apply_patch", {"input": patch(text)}),
        ("update_plan", {"plan": TODO}),
    ),
    "gemini-cli": (
        lambda command: ("run_shell_command", {"command": command}),
        lambda text: ("replace", {"file_path": FILE, "old_string": "a", "new_string": text}),
        ("write_todos", {"todos": TODO}),
    ),
    "openhands": (
        lambda command: ("execute_bash", {"command": command}),
        lambda text: ("str_replace_editor", {"command": "insert", "path": FILE, "new_str": text}),
        ("task_tracker", {"command": "plan", "task_list": TODO}),
    ),
    "openhands, v1": (
        lambda command: ("terminal", {"command": command}),
        lambda text: ("file_editor", {"command": "str_replace", "path": FILE, "new_str": text}),
        ("think", {"thought": "I need to: 1. find the parser 2. fix it"}),
    ),
    "swe-agent": (
        lambda command: (command.split()[0], {"command": command}),
        lambda text: ("edit", {"command": f"edit 3:3\n{text}\nend_of_edit"}),
        None,
    ),
    "atif, terminus": (
        lambda command: ("bash_command", {"keystrokes": f"{command}\n", "duration": 1}),
        lambda text: ("bash_command", {"keystrokes": f"cat > {FILE} <<'EOF'\n{text}\nEOF\n"}),
        None,
    ),
    "anthropic messages": (
        lambda command: ("bash", {"command": command}),
        lambda text: (
            "str_replace_based_edit_tool",
            {"command": "create", "path": FILE, "file_text": text},
        ),
        ("think", {"thought": "The steps:\n1) read\n2) fix"}),
    ),
    "openai messages and spans": (
        lambda command: ("functions.run_command", {"command": command}),
        lambda text: ("write_file", {"filename": FILE, "content": text}),
        ("make_plan", {"steps": ["Read the code", "Fix it"]}),
    ),
    "mcp": (
        lambda command: ("mcp__box__execute_command", {"command": command}),
        lambda text: ("mcp__files__edit_file", {"path": FILE, "edits": [{"newText": text}]}),
        ("mcp__tasks__createPlan", {"items": TODO}),
    ),
}


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_all_seven(runtime):
    run, change, plan = RUNTIMES[runtime]
    edited = f"[File: {FILE} (40 lines total)]"
    calls = [
        call(*plan or run("ls")),
        call(*run("grep -rl parse_date lib"), "lib/dates.py"),
        call(*run("cat lib/dates.py"), "def parse(): ..."),
        call(*run("git lgo --oneline"), "git: 'lgo' is not a git command", "error"),
        call(*run("git log --oneline"), "Fix it"),
        *(call(*change("x" * size), edited) for size in (900, 300, 40)),
        call(*run("pytest -q"), "1 failed"),
        call(*run("git reset --hard"), "HEAD is now at the start"),
        call(*run("gh issue create --title Stuck"), "Created"),
    ]
    expected = {
        "decompose": ((0, 1, 2), True),
        "chain": ((1, 2), True),
        "retry": ((3, 4), True),
        "refine": ((5, 6, 7), None),
        "verify": ((5, 6, 7, 8), False),
        "branch": ((9,), None),
        "escalate": ((10,), True),
    }
    found = [(each.pattern, (each.seqs, each.success)) for each in instances(calls)]
    assert sorted(found) == sorted(list(expected.items())[0 if plan else 1 :])

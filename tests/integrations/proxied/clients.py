"""Every real client of the proxy: how to run it, and how its model calls a tool."""

import json
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest

from tests.integrations.coding_clis import Codex, Gemini, Opencode
from tests.integrations.guarded_runs import WORDS
from tests.integrations.isolation import can_isolate, run_isolated
from tests.integrations.proxied import programs
from tests.support.scripted_model import Call

FRAMEWORKS_PYTHON = Path(__file__).parents[3] / ".venv-frameworks" / "bin" / "python"
MODULES = {  # by the start of a program's name; the rest run in the frameworks' environment
    "openai": "openai",
    "anthropic": "anthropic",
    "google-genai": "google.genai",
    "google-adk": "google.adk",
}
ENVIRONMENT = {
    "GOOGLE_API_KEY": programs.KEY,
    "OTEL_SDK_DISABLED": "true",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_TRACING_ENABLED": "false",
}


class Client(NamedTuple):
    run: Callable  # given a folder, a base URL and a task
    call: Callable  # given a word, a call whose result is "All about" that word
    marks: list


def _program(name):
    module = next((module for start, module in MODULES.items() if name.startswith(start)), None)
    python = sys.executable if module else FRAMEWORKS_PYTHON

    def run(folder, url, task):
        command = [str(python), programs.__file__, name, url, task]
        env = ENVIRONMENT | {"HOME": str(folder)}
        return run_isolated(command, [urlsplit(url).port], cwd=folder, env=env)

    present = {
        f"no {name}: run .ci/integrations": _has(module) if module else python.exists(),
        "no network namespace: this needs Linux, `unshare` and `ip`": can_isolate(),
    }
    marks = [pytest.mark.skipif(not is_so, reason=why) for why, is_so in present.items()]
    return Client(run, lambda word: Call("lookup", {"name": word}), marks)


def _has(module):
    return find_spec(module.partition(".")[0]) and find_spec(module)


def _cli(kind, call, **settings):
    def run(folder, url, task, **more):
        cli = kind(folder)
        for word in WORDS:
            (cli.project / word).write_text(programs.lookup(word))
        return cli.run(url, task, **settings | more)

    return Client(run, lambda word: call(f"cat {word}"), kind.needs())


def _in_code(command):
    return Call("exec", f"text(await tools.exec_command({json.dumps({'cmd': command})}))")


CLIENTS = {name: _program(name) for name in programs.AGENTS} | {
    "codex": _cli(Codex, lambda line: Call("exec_command", {"cmd": line})),
    "codex-code-mode": _cli(Codex, _in_code, model=Codex.CODE_MODE),
    "gemini-cli": _cli(Gemini, lambda line: Call("run_shell_command", {"command": line})),
    "opencode": _cli(Opencode, lambda line: Call("bash", {"command": line, "description": "Ask"})),
}


def case(name, *values, variant=""):
    """A test's parameters: the client of that name, and then the values."""
    client = CLIENTS[name]
    return pytest.param(client, *values, marks=client.marks, id=f"{name} {variant}".strip())

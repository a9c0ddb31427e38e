"""`loopwarden-client`, built and installed as a user would, in environments of its own."""

import asyncio
import json
import subprocess
import sys
import zipfile

import pytest

from loopwarden.client.topics import Layout, ensure_topics
from tests.support.docs import ROOT, env_for
from tests.support.kafka import records
from tests.support.processes import environment

AIOKAFKAS = "aiokafka==0.14.0", "aiokafka>=0.15"

LOOP = """
import sys, time
from loopwarden import client

with getattr(client, sys.argv[1])().start() as run:
    try:
        while True:
            run.check()
            run.record("bash", {"command": "ls src"}, "main.py")
            time.sleep(0.1)
    except client.AgentStopped as stopped:
        print(stopped.decision.strategy)
"""

OVER_THE_TOPICS_LIMIT = """
import secrets
from loopwarden.client import Emitter

with Emitter() as emitter:
    emitter.session("large").tool_call("cat", {}, secrets.token_hex(100_000))
"""

EVERYTHING_ELSE = """
from loopwarden.client import *
from loopwarden.schemas import ModelTurn

assert "hunter2" not in Scrubber().value("password=hunter2")
assert [LoopGuard().check("ls", {}).action] == [Action.CONTINUE]
until = Until(schema={"const": 2})
assert Loop("state").run(["sh", "-c", "read n; echo $((n + 1))"], Bounds(5), until).met
open("prices.toml", "w").write("ours = { input = 1, output = 2 }")
for model in ("ours", "gpt-4o"):
    turn = ModelTurn(session_id="s", model=model, input_tokens=10**6)
    print(Prices.load("prices.toml").priced(turn).cost_usd)
"""


def run(*command, **options):
    usual = {"capture_output": True, "text": True, "env": environment(), "timeout": 280}
    return subprocess.run(command, **usual | options)


def checked(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def installed(folder, *requirements):
    """The Python of a fresh environment."""
    checked(sys.executable, "-m", "venv", folder)
    checked(python := folder / "bin/python", "-m", "pip", "install", *requirements)
    return python


def files_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name for name in archive.namelist() if ".dist-info/" not in name}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist."""
    folder = tmp_path_factory.mktemp("dist")
    checked(sys.executable, "-m", "build", ROOT / "client", "--outdir", folder)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    return installed(tmp_path_factory.mktemp("light"), ROOT / "client")


def test_the_wheel_holds_the_three_folders_and_nothing_else(wheel):
    listed = ("git", "ls-files", "-co", "--exclude-standard", "client", "detectors", "schemas")
    left_out = ("client/js/", "client/.build/", "client/pyproject.toml")
    names = [name for name in checked(*listed, cwd=ROOT).split() if not name.startswith(left_out)]
    assert files_in(wheel) == {f"loopwarden/{name}" for name in names}


def test_it_builds_from_a_git_url(tmp_path):
    source = f"git+{ROOT.as_uri()}#subdirectory=client"
    checked(sys.executable, "-m", "venv", tmp_path / "venv")
    checked(tmp_path / "venv/bin/pip", "wheel", "--no-deps", source, cwd=tmp_path)
    assert "loopwarden/schemas/json/policy.json" in files_in(next(tmp_path.glob("*.whl")))


def test_it_installs_at_most_15_packages_counting_pip(python):
    assert len(json.loads(checked(python, "-m", "pip", "list", "--format=json"))) <= 15


def test_it_works_in_process(python, tmp_path):
    assert checked(python, "-c", LOOP, "Supervisor", cwd=tmp_path) == "exact_repeat\n"
    done = run(python, "-c", EVERYTHING_ELSE, cwd=tmp_path)
    assert done.stdout.split() == ["1.0", "None"], done.stderr
    assert "loopwarden-client[prices]" in done.stderr


def test_a_loop_is_stopped_over_http_and_the_gateway_prices_its_turns(python, own_gateway, spawn):
    spawn("worker")
    env = env_for(own_gateway.start(token="t").route) | {"LOOPWARDEN_TOKEN": "t"}
    options = {"env": env, "cwd": python.parent}
    assert checked(python, "-c", LOOP, "FleetSupervisor", **options) == "exact_repeat\n"
    turn = "Emitter().session('s').model_turn('', model='gpt-4o', input_tokens=1000)"
    done = run(python, "-c", f"from loopwarden.client import Emitter; {turn}", **options)
    assert (done.stderr, own_gateway.events("s")[0].cost_usd) == ("", 0.0025)


@pytest.mark.parametrize(
    ("code", "extra"),
    [
        ("from loopwarden.client import Emitter; Emitter()", "kafka"),
        ("from loopwarden.client import Subscriber; Subscriber(broker='127.0.0.1:1')", "kafka"),
        ("import loopwarden.client.adapters.langchain", "langchain"),
        ("import loopwarden.client.adapters.openai_agents", "openai-agents"),
        ("import loopwarden.client.adapters.pydantic_ai", "pydantic-ai"),
    ],
)
def test_a_missing_extra_is_named(python, code, extra):
    last_line = run(python, "-c", code, cwd=python.parent).stderr.splitlines()[-1]
    assert f"loopwarden-client[{extra}]" in last_line


@pytest.mark.parametrize("aiokafka", AIOKAFKAS)
def test_a_loop_is_stopped_through_kafka(wheel, aiokafka, connection, spawn, tmp_path):
    python = installed(tmp_path / "venv", f"{wheel}[kafka]", aiokafka)
    options = {"env": env_for(connection), "cwd": tmp_path}
    first = "from loopwarden.client import Subscriber; assert Subscriber().start().wait_ready(60)"
    checked(python, "-c", first, **options)  # it creates the topics
    spawn("worker")
    assert checked(python, "-c", LOOP, "FleetSupervisor", **options) == "exact_repeat\n"


@pytest.mark.parametrize("aiokafka", AIOKAFKAS)
def test_an_event_is_cut_down_to_the_topics_limit(wheel, aiokafka, connection, tmp_path):
    python = installed(tmp_path / "venv", f"{wheel}[kafka]", aiokafka)
    asyncio.run(ensure_topics(connection, Layout(config={"max.message.bytes": "65536"})))
    checked(python, "-c", OVER_THE_TOPICS_LIMIT, env=env_for(connection), cwd=tmp_path)
    (record,) = records(connection, connection.topics.events)
    assert record.key == b"large" and len(record.value) < 200_000


@pytest.mark.parametrize("extra", ["langchain", "openai-agents", "pydantic-ai"])
def test_a_frameworks_extra_is_enough_for_its_adapter(wheel, extra, tmp_path):
    python = installed(tmp_path / "venv", "--no-compile", f"{wheel}[{extra}]")
    adapter = f"loopwarden.client.adapters.{extra.replace('-', '_')}"
    done = run(python, "-c", f"import {adapter}\n{EVERYTHING_ELSE}", cwd=tmp_path)
    assert done.stdout.split() == ["1.0", "2.5"], done.stderr

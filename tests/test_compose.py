"""The compose file, as far as it can be tested with no Docker engine."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from loopwarden.streams.broker import free_port
from loopwarden.streams.jars import KAFKA_VERSION
from tests.support.kafka import eventually
from tests.support.processes import environment

ROOT = Path(__file__).parent.parent
UPSTREAM = {"LOOPWARDEN_UPSTREAM": "http://127.0.0.1:1"}


def configured(**variables):
    if not shutil.which("docker-compose"):
        pytest.skip("docker-compose is not on PATH (conda-forge has it, and it needs no engine)")
    command, env = ["docker-compose", "config", "--format", "json"], environment() | variables
    result = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def compose():
    return configured()


def test_the_proxy_starts_if_there_is_an_upstream(compose):
    proxy = configured(**UPSTREAM)["services"]["proxy"]
    assert (compose["services"]["proxy"]["scale"], proxy["scale"]) == (0, 1)
    assert proxy["environment"].items() >= UPSTREAM.items()


def test_it_has_the_production_shape(compose):
    services = compose["services"]
    assert services.keys() == {"kafka", "worker", "gateway", "proxy", "fleet"}
    assert services["kafka"]["image"] == f"apache/kafka:{KAFKA_VERSION}"
    assert not services["worker"].keys() & {"ports", "container_name"}  # or it would not scale
    ports = {(p["host_ip"], p["target"]) for s in services.values() for p in s.get("ports", [])}
    assert ports == {("127.0.0.1", port) for port in (9092, 4318, 4319, 8321)}
    inside = services["worker"]["environment"]["LOOPWARDEN_BROKER"]
    assert f"://{inside}" in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]


@pytest.mark.parametrize("name", ["worker", "gateway", "proxy", "fleet"])
def test_each_command_runs_and_passes_its_health_check(compose, spawn, name):
    service = compose["services"][name]
    usual, port = service["command"][service["command"].index("--port") + 1], str(free_port())
    policy = compose["configs"]["policy"]["file"]

    def outside_docker(words):
        return [word.replace(usual, port).replace("/policy.toml", policy) for word in words]

    _, _, *check = outside_docker(service["healthcheck"]["test"])

    def healthy():
        return subprocess.run([sys.executable, *check], capture_output=True).returncode == 0

    assert not healthy()
    process = spawn(
        *outside_docker(service["command"]), env={"LOOPWARDEN_TOKEN": "secret"} | UPSTREAM
    )
    eventually(healthy)
    assert process.stop() == 0

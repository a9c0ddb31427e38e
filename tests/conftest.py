"""Fixtures for tests on real Apache Kafka."""

import os
import subprocess
import uuid

import pytest

from loopwarden.client.connection import Connection
from tests.support.processes import COMMAND, Process, environment


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """The address of a local broker, or of the one that LOOPWARDEN_TEST_BROKER names."""
    if address := os.environ.get("LOOPWARDEN_TEST_BROKER"):
        yield address
        return
    from loopwarden.streams.broker import LocalBroker, free_port

    with LocalBroker(free_port(), tmp_path_factory.mktemp("kafka")) as local:
        yield local.address


@pytest.fixture
def connection(broker):
    """Topics and groups that no other test uses."""
    return Connection(broker=broker, prefix=f"test-{uuid.uuid4().hex[:12]}")


@pytest.fixture
def own_gateway(connection):
    """A real gateway on the test's topics. It is not started."""
    from tests.support.gateway import GatewayThread

    own_gateway = GatewayThread(connection)
    yield own_gateway
    own_gateway.stop()


@pytest.fixture(params=["kafka", "gateway"])
def route(request, connection, own_gateway):
    """Each way in which a client reaches the test's topics."""
    return connection if request.param == "kafka" else own_gateway.start().route


def _environment(request, env):
    uses_kafka = "connection" in request.fixturenames
    return environment(request.getfixturevalue("connection") if uses_kafka else None) | (env or {})


@pytest.fixture
def spawn(request, connection, tmp_path):
    """Starts `loopwarden ...` on the test's topics. Whatever is left is ended afterwards."""
    started = []

    def start(*arguments, env=None, **options):
        log = tmp_path / f"{arguments[0]}-{len(started)}"
        started.append(Process(arguments, log, env=_environment(request, env), **options))
        return started[-1]

    yield start
    for process in started:
        process.end()
        print(f"--- {process.args[3:]}\n{process.err()[-4000:]}")


@pytest.fixture
def cli(request):
    """Runs `loopwarden ...` to its end; on the test's topics, if it asks for `connection`."""

    def run(*arguments, env=None, **options):
        usual = {"capture_output": True, "text": True, "timeout": 240}
        command = [*COMMAND, *map(str, arguments)]
        return subprocess.run(command, env=_environment(request, env), **usual | options)

    return run

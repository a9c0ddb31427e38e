"""Tests against the real programs. They are slow, so plain `pytest` leaves this folder out."""

import json
from functools import partial

import pytest

from tests.integrations.coding_clis import Codex, Gemini
from tests.integrations.proxied.runs import fleet
from tests.support.gateway import gateway_and_worker, unique


@pytest.fixture(scope="module")
def gateway(broker, tmp_path_factory):
    with gateway_and_worker(broker, tmp_path_factory.mktemp("gateway")) as running:
        yield running


@pytest.fixture
def agent():
    """A name for the test's agent, since a CLI makes up its own session ids."""
    return unique("agent")


@pytest.fixture
def guard(cli, agent):
    """Gives a coding CLI the settings that `loopwarden hooks` prints."""

    def connect(coding_cli, gateway, *flags):
        printed = cli("hooks", coding_cli.name, "--url", gateway.url, "--agent", agent, *flags)
        coding_cli.hooks, coding_cli.ports = json.loads(printed.stdout), [gateway.port]
        return coding_cli

    return connect


@pytest.fixture
def codex(tmp_path, gateway, guard):
    return guard(Codex(tmp_path), gateway)


@pytest.fixture
def gemini(tmp_path, gateway, guard):
    return guard(Gemini(tmp_path), gateway)


@pytest.fixture(scope="module")
def proxy_fleet(broker, tmp_path_factory):
    with fleet(broker, tmp_path_factory.mktemp("fleet")) as running:
        yield running


@pytest.fixture
def proxied(proxy_fleet, tmp_path):
    """Runs a client with a proxy's address for its base URL."""
    return partial(proxy_fleet.run, tmp_path)

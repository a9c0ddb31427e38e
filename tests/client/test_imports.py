"""`loopwarden.client` imports only the module that holds the name asked for."""

import subprocess
import sys

import pytest

from loopwarden import client


@pytest.mark.parametrize("name", client.__all__)
def test_every_exported_name_is_found(name):
    assert getattr(client, name).__name__ == name


def test_any_other_name_is_an_attribute_error():
    assert not hasattr(client, "Nonesuch")


@pytest.mark.parametrize("name", ["Supervisor", "LoopGuard", "Loop"])
def test_what_needs_no_broker_loads_no_kafka_client(name):
    code = f"import sys; from loopwarden.client import {name}; print('aiokafka' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"

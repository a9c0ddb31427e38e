import pytest

from tests.support.gateway import gateway_and_worker, unique


@pytest.fixture(scope="session")
def gateway(broker, tmp_path_factory):
    """One gateway and one worker for all of these tests, which keep apart by session id."""
    with gateway_and_worker(broker, tmp_path_factory.mktemp("gateway")) as running:
        yield running


@pytest.fixture
def session():
    return unique("run")

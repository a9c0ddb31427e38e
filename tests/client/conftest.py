import pytest

from tests.support.gateway import GatewayThread


@pytest.fixture
def gateway(connection):
    """A real gateway on the test's topics. It is not started."""
    gateway = GatewayThread(connection)
    yield gateway
    gateway.stop()


@pytest.fixture(params=["kafka", "gateway"])
def route(request, connection, gateway):
    """Each way in which a client reaches the test's topics."""
    return connection if request.param == "kafka" else gateway.start().route

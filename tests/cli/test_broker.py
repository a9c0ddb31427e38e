import psutil
import pytest

from loopwarden.client.connection import Connection
from loopwarden.schemas.errors import LoopwardenError
from loopwarden.streams.broker import LocalBroker, free_port
from tests.support.kafka import looping, records, send
from tests.support.local import alive, family, said, taken_port


def test_it_serves_on_loopback_keeps_its_folder_to_itself_and_ends_on_sigterm(spawn, cli, tmp_path):
    port, data = free_port(), tmp_path / "data, dé jà"
    broker = spawn("broker", "--port", port, "--data-dir", data)
    said(broker, f"Kafka is ready at 127.0.0.1:{port}")
    connection = Connection(broker=f"127.0.0.1:{port}")
    send(connection, looping("run-1", 3))
    assert len(records(connection, connection.topics.events)) == 3

    children = family(broker)
    sockets = [s for child in children for s in child.net_connections()]
    listening = {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN}
    assert {ip.removeprefix("::ffff:") for ip in listening} == {"127.0.0.1"}

    second = cli("broker", "--port", free_port(), "--data-dir", data)
    assert second.returncode == 1
    assert f"another local Kafka is using {data}" in second.stderr

    assert broker.stop() == 0
    assert not alive(children)
    assert broker.out() == ""


def test_sigterm_while_it_starts_is_a_normal_end(spawn, tmp_path):
    broker = spawn("broker", "--port", free_port(), "--data-dir", tmp_path / "data")
    said(broker, "Starting Apache Kafka")
    children = family(broker)
    assert broker.stop() == 0
    assert not alive(children)


def test_a_port_in_use_is_named(cli, tmp_path):
    server, port = taken_port()
    with server:
        result = cli("broker", "--port", port, "--data-dir", tmp_path)
    assert result.returncode == 1
    assert f"cannot use port {port} for Kafka: address already in use" in result.stderr


def test_a_folder_that_cannot_be_made_is_named(cli, tmp_path):
    (tmp_path / "file").touch()
    result = cli("broker", "--port", free_port(), "--data-dir", tmp_path / "file" / "data")
    assert result.returncode == 1
    assert f"cannot keep Kafka's data in {tmp_path}" in result.stderr


def test_when_kafka_refuses_a_setting_the_error_quotes_it(tmp_path):
    with pytest.raises(LoopwardenError, match=r"num\.partitions"):
        LocalBroker(free_port(), tmp_path, {"num.partitions": "many"}).start()

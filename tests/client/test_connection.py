"""Which way a client goes, given its arguments and the variables."""

from dataclasses import replace

import pytest

from loopwarden.client import Connection, Emitter, Subscriber
from loopwarden.schemas import LoopwardenError
from tests.support.docs import run_python
from tests.support.processes import environment

URL, OTHER = "http://127.0.0.1:1", "https://127.0.0.1:2/guard"
BOTH = {"URL": URL, "BROKER": "127.0.0.1:3"}


@pytest.mark.parametrize(
    ("variables", "given", "place"),
    [
        ({}, {}, "127.0.0.1:9092"),
        ({"URL": ""}, {}, "127.0.0.1:9092"),
        ({"URL": URL}, {}, URL),
        ({"URL": URL, "PREFIX": "team"}, {}, URL),
        ({"URL": URL}, {"url": OTHER}, OTHER),
        ({"URL": "nonsense"}, {"broker": "127.0.0.1:4"}, "127.0.0.1:4"),
        ({"URL": URL}, {"prefix": "team"}, "127.0.0.1:9092"),
        ({"URL": URL}, {"connection": Connection()}, "127.0.0.1:9092"),
        (BOTH, {}, "127.0.0.1:3"),
        (BOTH, {"url": OTHER}, OTHER),
        ({}, {"connection": Connection(broker="127.0.0.1:4"), "url": URL}, URL),
        ({}, {"connection": Connection(url=URL), "broker": "127.0.0.1:4"}, "127.0.0.1:4"),
    ],
)
@pytest.mark.parametrize("client", [Emitter, Subscriber])
def test_precedence(monkeypatch, client, variables, given, place):
    for name in ("URL", "BROKER", "PREFIX"):
        monkeypatch.setenv(f"LOOPWARDEN_{name}", variables.get(name, ""))
    assert client(**given).connection.place.endswith(f" at {place}")


def test_shadow_decisions_are_read_from_kafka_whatever_the_variable(monkeypatch):
    monkeypatch.setenv("LOOPWARDEN_URL", URL)
    assert Subscriber(shadow=True).connection.url is None
    assert Subscriber(Connection.from_env(), shadow=True).connection.url is None


def test_a_broker_can_be_put_in_a_connection_whatever_the_variable(monkeypatch):
    monkeypatch.setenv("LOOPWARDEN_URL", URL)
    assert replace(Connection.from_env(), broker="127.0.0.1:4").place == "Kafka at 127.0.0.1:4"


def test_the_token_comes_from_its_variable_and_is_not_shown(monkeypatch):
    monkeypatch.setenv("LOOPWARDEN_TOKEN", "hunter2")
    connection = Emitter(url=URL).connection
    assert Emitter(Connection(url=URL)).connection == connection
    assert connection.token == "hunter2" and "hunter2" not in repr(connection)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"url": "localhost:4318"}, "expected http://HOST:PORT"),
        ({"url": "http://host:port"}, "expected http://HOST:PORT"),
        ({"url": "http://host?a=b"}, "expected http://HOST:PORT"),
        ({"url": "http://me:hunter2@host"}, "use token="),
        ({"url": URL, "token": "hunter2\nHost: x"}, "line break"),
        ({"url": URL, "broker": "127.0.0.1:9092"}, "both a broker and"),
    ],
)
def test_a_bad_address_is_refused_at_once(given, said):
    with pytest.raises(LoopwardenError, match=said) as error:
        Emitter(**given)
    assert "hunter2" not in str(error.value)


def test_without_kafkas_client_the_gateway_is_used_or_the_extra_is_named():
    code = """if True:
        import sys
        sys.modules["aiokafka"] = None
        from loopwarden.client import Emitter
        print(Emitter().connection.url)
        try:
            Emitter(broker="127.0.0.1:3")
        except ImportError as error:
            print(error)
    """
    env = environment() | {f"LOOPWARDEN_{name}": value for name, value in BOTH.items()}
    url, error = run_python(code, env).splitlines()
    assert url == URL and "needs the extra `kafka`" in error


def test_a_kafka_command_ignores_the_url(connection, cli, tmp_path):
    (events := tmp_path / "events.jsonl").write_text('{"session_id": "s", "tool": "t"}\n')
    assert cli("send", events, env={"LOOPWARDEN_URL": "nonsense"}).returncode == 0

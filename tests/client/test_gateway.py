"""What can go wrong only on the way through the gateway. The other tests run on both routes."""

import logging
import ssl
import subprocess

import pytest

from loopwarden.client import Connection, Emitter, Subscriber, gateway_sender, gateway_source
from loopwarden.schemas import LoopwardenError
from loopwarden.streams.broker import free_port
from tests.support.control import announce, decision
from tests.support.docs import env_for, run_python
from tests.support.gateway import GatewayThread
from tests.support.kafka import eventually
from tests.support.proxy import Proxy


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(gateway_source.GatewaySource, "retry_seconds", 0.05)
    monkeypatch.setattr("loopwarden.client.outbox._RETRY_SECONDS", 0.05)


@pytest.fixture
def proxy(own_gateway):
    with Proxy(own_gateway.start().url, "/behind/a/proxy", max_bytes=20_000) as proxy:
        yield proxy


def steps(own_gateway):
    return [event.args for event in own_gateway.events("s")]


def errors(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.ERROR]


def test_both_carry_on_when_the_gateway_starts_late_and_restarts(connection, own_gateway):
    heard = []
    subscriber = Subscriber(url=own_gateway.url, on_decision=lambda d: heard.append(d.id)).start()
    with Emitter(url=own_gateway.url, max_events=10) as emitter:
        session = emitter.session("s")
        session.tool_call("step", 0)
        announce(connection, decision("missed", id="missed"))
        own_gateway.start()
        assert emitter.flush(60) and subscriber.wait_ready(60)

        own_gateway.stop()
        announce(connection, decision("a", "warn", id="1"), decision("missed", "continue", id="2"))
        session.tool_call("step", 1)
        own_gateway.start()
        assert emitter.flush(60)
    eventually(lambda: len(heard) == 3)
    subscriber.close()
    assert (heard, steps(own_gateway)) == (["missed", "1", "2"], [0, 1])


def test_a_batch_is_sent_until_it_is_taken(own_gateway, proxy, monkeypatch):
    monkeypatch.setattr(gateway_sender, "ANSWER_SECONDS", 1)
    proxy.faults = [503, 429, "hang", 502, 500, "cut"]
    with Emitter(url=proxy.url + "/") as emitter:
        emitter.session("s").tool_call("step", 0)
        assert emitter.flush(60)
    first, *copies = own_gateway.events("s")
    assert copies and all(copy == first for copy in copies)  # so a worker drops them
    assert emitter.stats == (1, 0, 0, 0)


def test_an_event_that_is_refused_or_too_large_loses_no_other(own_gateway, proxy, caplog):
    with Emitter(url=proxy.url) as emitter:
        session = emitter.session("s")
        for n in range(40):
            session.tool_call("step", n, "x" * (30_000 if n == 7 else 1000))
            if n % 10 == 0:
                session.start(contract={"schema": {"type": "nonsense"}})
        assert emitter.flush(60)
    assert steps(own_gateway) == [n for n in range(40) if n != 7]
    assert emitter.stats == (39, 0, 5, 0)
    assert "the gateway refused it" in caplog.text


@pytest.mark.parametrize("resumes", [True, False])
def test_a_subscriber_that_was_cut_off_learns_what_it_missed(
    connection, own_gateway, proxy, resumes
):
    proxy.resumes, heard = resumes, []
    with Subscriber(url=proxy.url, on_decision=lambda d: heard.append(d.id)) as subscriber:
        assert subscriber.wait_ready(60)
        announce(connection, decision("kept", id="1"), decision("pardoned", id="2"))
        eventually(lambda: len(heard) == 2)
        proxy.cut_streams()
        announce(connection, decision("pardoned", "continue", id="3"), decision("new", id="4"))
        own_gateway.catch_up()
        assert subscriber.is_stopped("pardoned")
        proxy.streams_allowed = True
        eventually(lambda: "4" in heard)
        assert [stop.session_id for stop in subscriber.standing_stops()] == ["kept", "new"]
    assert heard == (["1", "2", "3", "4"] if resumes else ["1", "2", "4"])


def test_a_silent_stream_is_opened_again_and_misses_nothing(connection, proxy, monkeypatch):
    monkeypatch.setattr(gateway_source, "SILENCE_SECONDS", 0.3)
    heard = []
    with Subscriber(url=proxy.url, on_fleet=heard.append) as subscriber:
        assert subscriber.wait_ready(60)
        eventually(lambda: len(proxy.seen) > 1)
        proxy.cut_streams()
        announce(connection, decision("*", "warn", scope="fleet"))
        proxy.streams_allowed = True
        eventually(lambda: heard)


@pytest.mark.parametrize(
    ("path", "token", "said"),
    [
        ("", "wrong", "refused the token (401)"),
        ("", None, "needs a token (401)"),
        ("/v1", "right", "answered 404"),
    ],
)
def test_a_refusal_is_an_error_in_the_log(own_gateway, caplog, path, token, said):
    settings = {"url": own_gateway.start(token="right").url + path, "token": token}
    subscriber = Subscriber(**settings).start()
    with Emitter(**settings, exit_timeout=600) as emitter:  # a refusal is not waited out
        emitter.session("s").end()
    eventually(lambda: len(errors(caplog)) == 2)
    subscriber.close()
    assert all("NOT GUARDED" in line and said in line for line in errors(caplog))
    assert (emitter.stats, subscriber.wait_ready(0)) == ((0, 1, 0, 0), False)


def test_https_needs_a_certificate_that_is_trusted(own_gateway, tmp_path, caplog):
    subprocess.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=proxy "
        "-keyout key.pem -out ca.pem -addext subjectAltName=IP:127.0.0.1",
        shell=True,
        cwd=tmp_path,
        check=True,
    )
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    with Proxy(own_gateway.start(token="sécret").url, tls=tls) as proxy:
        route = Connection(url=proxy.url, token="sécret", tls_ca=str(tmp_path / "ca.pem"))
        with Emitter(route) as emitter, Subscriber(route) as subscriber:
            emitter.session("s").tool_call("step", 0)
            assert emitter.flush(60) and subscriber.wait_ready(60)
        with Emitter(url=proxy.url, exit_timeout=600) as emitter:
            emitter.session("s").tool_call("step", 1)
    assert steps(own_gateway) == [0]
    assert any("is not trusted" in line for line in errors(caplog))


def test_the_proxy_of_the_environment_is_used(own_gateway, monkeypatch):
    with Proxy(own_gateway.start().url) as proxy:
        monkeypatch.setenv("http_proxy", f"http://me:p%40ss@127.0.0.1:{proxy.port}")
        monkeypatch.setenv("no_proxy", "example.invalid")
        with Emitter(url="http://gateway.invalid:4318") as emitter:
            emitter.session("s").tool_call("step", 0)
            assert emitter.flush(60)
    assert steps(own_gateway) == [0]
    assert proxy.seen[-1].headers["Host"] == "gateway.invalid:4318"
    assert proxy.seen[-1].headers["Proxy-Authorization"] == "Basic bWU6cEBzcw=="


def test_a_program_exits_though_the_gateway_hangs_and_it_closes_nothing(proxy):
    proxy.faults = ["hang"] * 100
    code = """if True:
        import sys
        from loopwarden.client import Emitter, Subscriber
        Emitter(exit_timeout=0.2).session().end()
        print(Subscriber().start().wait_ready(60), "aiokafka" in sys.modules)
    """
    assert run_python(code, env_for(Connection(url=proxy.url))) == "True False\n"


def test_a_subscriber_says_so_if_the_gateway_has_no_kafka(monkeypatch, caplog):
    monkeypatch.setattr("loopwarden.streams.gateway.decisions._HEARTBEAT_SECONDS", 0.05)
    own_gateway = GatewayThread(Connection(broker=f"127.0.0.1:{free_port()}")).start(health=503)
    subscriber = Subscriber(url=own_gateway.url).start()
    try:
        eventually(lambda: "it is itself waiting for Kafka" in caplog.text)
        assert not subscriber.wait_ready(0)
    finally:
        subscriber.close()
        own_gateway.stop()


def test_shadow_decisions_need_kafka():
    with pytest.raises(LoopwardenError, match="shadow decisions; name a broker"):
        Subscriber(url="http://127.0.0.1:4318", shadow=True)

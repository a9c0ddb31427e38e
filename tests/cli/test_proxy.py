import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from loopwarden.client.connection import Connection
from loopwarden.streams.broker import LocalBroker, free_port
from tests.support.kafka import eventually
from tests.support.model_proxy import Chat, Proxy
from tests.support.raw_upstream import EVENTS, RawUpstream
from tests.support.scripted_model import Call, ScriptedModel

FIRST, LAST = b'data: {"choices": [{"delta": {"content": "Hello"}}]}\n\n', b"data: [DONE]\n\n"


def test_sigterm_lets_a_stream_finish_and_reports_it(connection, spawn):
    proxy, go_on = Proxy(connection), threading.Event()
    with RawUpstream() as upstream, ThreadPoolExecutor() as threads:
        upstream.answer([FIRST, go_on, LAST], headers=EVENTS)
        process = spawn("proxy", "--upstream", upstream.url, "--port", proxy.port, "--agent", "a")
        agent = Chat([proxy.wait_until_guarding()], headers={"X-Loopwarden-Session": "s"})
        reply = threads.submit(agent.post)
        eventually(lambda: upstream.requests)
        process.send_signal(signal.SIGTERM)
        eventually(lambda: proxy.health() is None)
        go_on.set()
        assert (reply.result().body, process.wait(60)) == (FIRST + LAST, 0)
    assert [(turn.text, turn.agent) for turn in proxy.events("s")] == [("Hello", "a")]


def test_it_forwards_before_kafka_is_there_and_reports_afterwards(tmp_path, spawn):
    port = free_port()
    proxy = Proxy(Connection(broker=f"127.0.0.1:{port}", prefix="late"))
    with ScriptedModel({"Mend": [Call("bash", {"command": "ls"})]}) as model:
        kafka = ("--broker", proxy.connection.broker, "--prefix", "late")
        spawn("proxy", "--upstream", model.url, "--port", proxy.port, *kafka)
        agent = Chat([proxy.wait_until_guarding(False)], headers={"X-Loopwarden-Session": "s"})
        assert agent.run() == "Done."
        with LocalBroker(port, tmp_path / "kafka"):
            assert proxy.wait_until_guarding().wait_for_events("s", 3)[1].tool == "bash"
        assert agent.say("More").run() == "Done."


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Missing option '--upstream'"),
        (["--upstream", "api.example.com"], "is not like http://HOST:PORT"),
        (["--upstream", "http://me:hunter2@127.0.0.1:1"], "must hold no login"),
        (["--upstream", "http://127.0.0.1:1", "--host", "0.0.0.0"], "needs --token"),
        (["--upstream", "http://127.0.0.1:1", "--policy", "none.toml"], "none.toml"),
    ],
)
def test_mistakes(cli, connection, flags, message):
    done = cli("proxy", *flags)
    assert done.returncode and message in done.stderr
    assert "hunter2" not in done.stderr and "Traceback" not in done.stderr

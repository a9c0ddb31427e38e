"""Every Kafka command, against a broker that wants TLS, and a password or a signed token."""

import asyncio
import json
import subprocess
import sys
import uuid
from contextlib import ExitStack
from urllib.request import ProxyHandler, Request, build_opener

import click
import pytest

from loopwarden.cli.main import main
from loopwarden.client.connection import Connection
from loopwarden.client.reach import fetch_metadata
from loopwarden.schemas import encode
from loopwarden.streams.broker import LocalBroker, free_port
from tests.support.fleet import Site
from tests.support.kafka import decisions, eventually, looping
from tests.support.model_proxy import Chat, Proxy
from tests.support.oauth import OAuthServer, variables
from tests.support.scripted_model import ScriptedModel
from tests.support.workers import Worker, drain

PROTOCOLS = "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT"
LOGIN = "org.apache.kafka.common.security.{}LoginModule required {};"


@pytest.fixture(scope="module")
def oauth():
    with OAuthServer() as server:
        yield server


@pytest.fixture(scope="module")
def secured(tmp_path_factory, oauth):
    """The plaintext address, for the test's own use, and the settings for the secured one."""
    folder = tmp_path_factory.mktemp("secured")
    subprocess.run(
        "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=kafka -keyout key.pem "
        "-out ca.pem -addext subjectAltName=IP:127.0.0.1 && cat key.pem ca.pem > both.pem",
        shell=True,
        cwd=folder,
        check=True,
    )
    port, address, controller = free_port(), *(f"127.0.0.1:{free_port()}" for _ in range(2))
    listeners = f"PLAINTEXT://127.0.0.1:{port},SASL_SSL://{address}"
    settings = oauth.listener_settings("sasl_ssl") | {
        "listeners": f"{listeners},CONTROLLER://{controller}",
        "advertised.listeners": listeners,
        "controller.quorum.voters": f"1@{controller}",
        "listener.security.protocol.map": PROTOCOLS,
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "both.pem",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,OAUTHBEARER",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": LOGIN.format(
            "plain.Plain", 'user_app="s3cret"'
        ),
        "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": LOGIN.format("scram.Scram", ""),
    }
    scram = "--add-scram", "SCRAM-SHA-256=[name=app,password=s3cret]"
    with pytest.MonkeyPatch.context() as patch, ExitStack() as running:
        patch.setenv("JAVA_TOOL_OPTIONS", oauth.java_option)
        broker = running.enter_context(LocalBroker(port, folder / "kafka", settings, scram))
        patch.undo()
        yield (
            broker.address,
            {
                "LOOPWARDEN_BROKER": address,
                "LOOPWARDEN_TLS_CA": str(folder / "ca.pem"),
                "LOOPWARDEN_SASL_USERNAME": "app",
                "LOOPWARDEN_SASL_PASSWORD": "s3cret",
            },
        )


@pytest.fixture
def connection(secured):
    return Connection(broker=secured[0], prefix=f"test-{uuid.uuid4().hex[:12]}")


def answers(port, path, body=None):
    request = Request(f"http://127.0.0.1:{port}{path}", body, {"Content-Type": "application/json"})
    try:
        with build_opener(ProxyHandler({})).open(request, timeout=30):
            return True
    except OSError:
        return False


def kafka_commands():
    def takes_login(command):
        inner = getattr(command, "commands", {}).values()
        return "sasl_username" in (p.name for p in command.params) or any(map(takes_login, inner))

    context = click.Context(main)
    return {n for n in main.list_commands(context) if takes_login(main.get_command(context, n))}


def test_every_kafka_command(secured, oauth, connection, spawn, cli, tmp_path):
    env, tried = (
        secured[1] | variables(oauth.login()),
        {"worker", "watch", "gateway", "fleet", "proxy"},
    )

    def run(*arguments, code=0, **options):
        done = cli(*arguments, env=env, **options)
        assert done.returncode == code, done.stderr
        tried.add(arguments[0])
        return done.stdout or done.stderr

    scram = secured[1] | {"LOOPWARDEN_SASL_MECHANISM": "SCRAM-SHA-256"}
    worker, gateway, fleet = (
        Worker(spawn, "--log-level", "debug", env=scram),
        free_port(),
        (site := Site()).port,
    )
    watch = spawn("watch", "--from-beginning", "--json", env=secured[1])
    spawn("gateway", "--port", gateway, env=env)
    faust_app = spawn("fleet", "--port", fleet, "--log-level", "debug", env=env)
    proxy, nowhere = Proxy(connection), f"http://127.0.0.1:{free_port()}"
    spawn("proxy", "--port", proxy.port, "--upstream", nowhere, env=env)
    run("send", "-", input=b"\n".join(map(encode, looping("sent"))).decode())
    eventually(lambda: answers(gateway, "/healthz") and answers(fleet, "/readyz"))
    assert answers(gateway, "/v1/events", b"[%s]" % b",".join(map(encode, looping("posted"))))
    assert "ok      workers" in run("doctor", "--since", "0s")
    run("topics")
    run("stop", "by-hand")
    agent = Chat([proxy.wait_until_guarding()], headers={"X-Loopwarden-Session": "by-hand"})
    eventually(lambda: b"Loopwarden stopped" in agent.post().body)
    run("pardon", "sent")
    loop, bound = tmp_path / "loop", ("--max-iterations", 1)
    step = sys.executable, "-c", "print('draft')"
    run("run", "--state-dir", loop, *bound, "--session-id", "loop", "--", *step, code=3)
    run("resume", loop, *bound, code=3)
    assert len(run("checkpoints", "loop", "--json").splitlines()) == 2
    run("enforcement", "resume")
    assert "[budgets.NAME]" in run("budget", "extend", "tenants", "--usd", 1, code=1)
    drain(connection)
    assert json.loads(run("status", "--json"))["workers"] == 1
    made = decisions(connection)
    assert {d.session_id for d in made if d.action == "stop"} >= {"sent", "posted", "by-hand"}
    replayed = run("replay", "--from-topic", "--json").splitlines()
    assert len(replayed) == sum(d.strategy != "probe" for d in made)
    assert "posted" in run("convert", "--from-topic")
    (labels := tmp_path / "labels.jsonl").write_text('{"session_id": "sent", "outcome": "success"}')
    run("estimate", "--from-topic", "--labels", labels)
    run("tune", "--from-topic", "--labels", labels, cwd=tmp_path)
    run("patterns", "--from-topic", cwd=tmp_path)
    eventually(lambda: json.loads(run("report", "--json"))["stops"]["enforced"] >= 3)
    [stop] = eventually(lambda: site.get("stops", q="posted")["items"])
    eventually(lambda: site.get("suggestion", id=stop["id"]).get("changes"))
    eventually(lambda: len(watch.out().splitlines()) == len(made))
    assert "s3cret" not in worker.process.err()
    assert not any(secret in faust_app.err() for secret in ("s3cret", *oauth.issued))
    assert tried == kafka_commands()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"LOOPWARDEN_SASL_PASSWORD": "wrong"}, "refused the SASL login"),
        ({"LOOPWARDEN_TLS_CA": "", "LOOPWARDEN_TLS": "1"}, "certificate verify failed"),
    ],
)
def test_a_worker_that_is_refused_says_why_and_exits(secured, spawn, change, cause):
    assert cause in Worker(spawn, env=secured[1] | change).last_words()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"sasl_password": "wrong"}, "/token answered 401: invalid_client"),
        ({"oauth_scope": "another-audience"}, 'rejected the token: {"status":"invalid_token"}'),
    ],
)
def test_a_refused_token_ends_a_command_with_the_cause(secured, oauth, cli, change, cause):
    done = cli("status", env=secured[1] | variables(oauth.login(**change)))
    assert done.returncode == 1 and cause in done.stderr and "Traceback" not in done.stderr


def test_extensions_are_sent_in_a_form_that_kafka_takes(secured, oauth):
    login = oauth.login(oauth_extensions="logicalCluster=lkc-1, identityPoolId=pool-2")
    place = {"broker": secured[1]["LOOPWARDEN_BROKER"], "tls_ca": secured[1]["LOOPWARDEN_TLS_CA"]}
    assert asyncio.run(fetch_metadata(Connection(**place, **login), [])).brokers


def test_a_proxy_that_is_refused_says_why_and_forwards(secured, connection, spawn):
    proxy, env = Proxy(connection), secured[1] | {"LOOPWARDEN_SASL_PASSWORD": "wrong"}
    with ScriptedModel({"Mend": []}) as model:
        process = spawn("proxy", "--port", proxy.port, "--upstream", model.url, env=env)
        assert Chat([proxy.wait_until_guarding(False)]).run() == "Done."
    eventually(lambda: "refused the SASL login" in process.err())

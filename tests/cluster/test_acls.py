"""Each role with exactly the rights that `loopwarden topics --acls` gives it, and with fewer."""

import asyncio
import json
import logging
import uuid
from dataclasses import replace

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)

from loopwarden.client import Emitter, FleetSupervisor, KillSwitch, Subscriber
from loopwarden.client.connection import Connection
from loopwarden.client.kill import SessionStopped
from loopwarden.client.topics import ensure_topics
from loopwarden.schemas import encode
from loopwarden.streams.broker import LocalBroker, free_port
from loopwarden.streams.roles import roles
from tests.support.control import delete_control_topic
from tests.support.gateway import Gateway
from tests.support.kafka import decisions, eventually, looping, records, run, send, sessions_in
from tests.support.model_proxy import Chat, Proxy
from tests.support.workers import Worker, dead_letters, drain

ROLES = [*roles(Connection().topics)]
OPERATIONS = {name.replace("_", ""): each for name, each in AclOperation.__members__.items()}


@pytest.fixture(scope="module")
def addresses(tmp_path_factory):
    """One on which anything is allowed, and one on which each role logs in under its name."""
    port, secured, controller = free_port(), *(f"127.0.0.1:{free_port()}" for _ in range(2))
    listeners = f"PLAINTEXT://127.0.0.1:{port},SASL_PLAINTEXT://{secured}"
    users = " ".join(f'user_{role}="s3cret"' for role in ROLES)
    settings = {
        "listeners": f"{listeners},CONTROLLER://{controller}",
        "advertised.listeners": listeners,
        "controller.quorum.voters": f"1@{controller}",
        "listener.security.protocol.map": (
            "PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT"
        ),
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": (
            f"org.apache.kafka.common.security.plain.PlainLoginModule required {users};"
        ),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "auto.create.topics.enable": "true",
    }
    with LocalBroker(port, tmp_path_factory.mktemp("acls"), settings) as broker:
        yield broker.address, secured


@pytest.fixture
def connection(addresses):
    return Connection(broker=addresses[0], prefix=f"test-{uuid.uuid4().hex[:12]}")


class Logins:
    def __init__(self, connection, address):
        self._connection, self._address = connection, address
        self._admin = AdminClient({"bootstrap.servers": connection.broker})

    def grant(self, user, role=None, without=()):
        """Give `user` the rights of its role, less some such as "Read control". Return its env."""
        prefix, allow = self._connection.prefix, AclPermissionType.ALLOW
        bindings = [
            AclBinding(
                *(ResourceType[acl.kind.upper()], name, ResourcePatternType.LITERAL),
                *(f"User:{user}", "*", OPERATIONS[acl.operation.upper()], allow),
            )
            for acl in roles(self._connection.topics)[role or user]
            for name in acl.names
            if not {acl.operation, f"{acl.operation} {name.removeprefix(prefix)[1:]}"} & {*without}
        ]
        for done in self._admin.create_acls(bindings).values() if bindings else ():
            done.result()
        eventually(lambda: {*bindings} <= {*self._admin.describe_acls(self._all()).result()})
        return {
            "LOOPWARDEN_BROKER": self._address,
            "LOOPWARDEN_SASL_USERNAME": user,
            "LOOPWARDEN_SASL_PASSWORD": "s3cret",
        }

    def of(self, user):
        login = {"sasl_username": user, "sasl_password": "s3cret"}
        return replace(self._connection, broker=self._address, **login)

    def revoke_all(self):
        for done in self._admin.delete_acls([self._all()]).values():
            done.result()
        eventually(lambda: not self._admin.describe_acls(self._all()).result())

    def _all(self):
        anywhere = ResourceType.ANY, None, ResourcePatternType.ANY
        return AclBindingFilter(*anywhere, None, None, AclOperation.ANY, AclPermissionType.ANY)


@pytest.fixture
def logins(connection, addresses):
    yield (logins := Logins(connection, addresses[1]))
    logins.revoke_all()


@pytest.fixture
def topics(cli, connection):
    assert cli("topics", "--create").returncode == 0
    return connection.topics


def lines(events):
    return b"\n".join(map(encode, events)).decode()


def test_each_role_works_with_exactly_its_rights(logins, connection, spawn, cli, tmp_path):
    env = {role: logins.grant(role) for role in ROLES}

    def operator(*arguments, **options):
        done = cli(*arguments, env=env["operator"], **options)
        assert done.returncode == 0, done.stderr + done.stdout
        return done.stdout

    created = cli("topics", "--create", env=env["admin"])
    assert (created.returncode, created.stdout.count("# ok"), "note" in created.stdout) == (0, 8, 0)
    (policy := tmp_path / "policy.toml").write_text(
        '[budgets.all]\nmax_cost_usd = 1\nper = "day"\n[agents.trial]\nshadow = true\n'
    )
    gateway, fleet, proxy = Gateway(connection), Gateway(connection), Proxy(connection)
    nowhere = f"http://127.0.0.1:{free_port()}"
    alerts = "--webhook", nowhere, "--slack", nowhere
    services = [
        Worker(spawn, "--policy", policy, env=env["worker"]).ready().process,
        spawn("gateway", "--port", gateway.port, env=env["gateway"]),
        spawn("fleet", "--port", fleet.port, *alerts, env=env["fleet"]),
        spawn("proxy", "--port", proxy.port, "--upstream", nowhere, env=env["proxy"]),
    ]
    watch = spawn("watch", "--shadow", "--from-beginning", env=env["subscriber"])

    assert gateway.wait_until().post("/v1/events", lines(looping("posted")).encode()).status == 200
    assert "ok      workers" in operator("doctor", "--since", "0s")
    assert gateway.post("/v1/events", {"tool": "no session"}).status == 400
    operator("send", "-", input=lines(looping("tried", agent="trial")))
    operator("stop", "by-hand")
    agent = Chat([proxy.wait_until_guarding()], headers={"X-Loopwarden-Session": "by-hand"})
    eventually(lambda: b"Loopwarden stopped" in agent.post().body)
    with Subscriber(logins.of("subscriber")) as subscriber:
        eventually(lambda: subscriber.is_stopped("posted"))
    with Emitter(logins.of("agent")) as emitter:
        emitter.session("spender").tool_call("buy", cost_usd=5)
        assert emitter.flush(30)
    eventually(lambda: any(each.scope == "fleet" for each in decisions(connection)))
    operator("budget", "extend", "all", "--usd", 10)
    operator("enforcement", "resume")
    eventually(
        lambda: (fleet.request("GET", "/api/overview").json.get("health") or {}).get("partitions")
    )
    assert fleet.request("GET", "/api/session?id=posted").json["steps"]
    assert fleet.post("/api/pardon", {"session_id": "posted"}).status < 300
    drain(connection)
    assert json.loads(operator("status", "--json"))["dead_letters"] == 1
    assert "posted" in operator("replay", "--from-topic")
    assert "tried" in watch.out()
    eventually(lambda: records(connection, connection.topics.fleet_changelog))
    assert json.loads(operator("report", "--json"))["stops"]["shadow"] == 1
    assert records(connection, connection.topics.proxy_links)
    assert [(each.poll(), "denies" in each.err()) for each in services] == [(None, False)] * 4


async def test_an_agents_two_rights_are_enough_for_clients_and_commands(
    logins, topics, connection, spawn, cli, caplog
):
    env, login = logins.grant("agent"), logins.of("agent")
    Worker(spawn).ready()
    watch, gateway = spawn("watch", "--from-beginning", env=env), Gateway(connection)
    process = spawn("gateway", "--port", gateway.port, env=env)
    with FleetSupervisor(login) as supervisor:
        await supervisor.until_ready()
        guarded = supervisor.run("supervised")
        for _ in range(5):
            guarded.record("ls", "src", "a.py")
        assert eventually(lambda: guarded.stopped).strategy == "exact_repeat"
    with Emitter(login) as emitter, Subscriber(login) as subscriber:
        agent = KillSwitch(subscriber, emitter).run("killed", asyncio.sleep(60))
        killing = asyncio.ensure_future(agent)
        await asyncio.sleep(0)
        assert "STOP" in cli("stop", "killed", "--wait", 30, env=env).stdout
        with pytest.raises(SessionStopped):
            await killing
    assert "CONTINUE" in cli("pardon", "killed", "--wait", 30, env=env).stdout
    assert cli("send", "-", input=lines(looping("sent")), env=env).stderr.startswith("Sent 5")
    assert gateway.wait_until().post("/v1/events", {"tool": "no session"}).status == 400
    eventually(lambda: f"denies Write on the topic {topics.dead_letter}" in process.err())
    assert gateway.post("/v1/events", lines(looping("posted")).encode()).status == 200
    eventually(lambda: all(name in watch.out() for name in ("supervised", "sent", "posted")))
    assert "Kafka is away" not in process.err() and dead_letters(connection) == []
    assert [each.message for each in caplog.records if each.levelno >= logging.WARNING] == []


@pytest.mark.parametrize(
    ("role", "without", "command", "denied"),
    [
        ("subscriber", "Read control", "watch", "Read on the topic {}.control"),
        ("gateway", "Read control", "gateway", "Read on the topic {}.control"),
        ("agent", "Write events", "gateway", "Write on the topic {}.events"),
        ("agent", "Write events", "stop run", "Write on the topic {}.events"),
        ("agent", "Read control", "stop run", "Read on the topic {}.control"),
        ("proxy", "Write events", "send -", "Write on the topic {}.events"),
        ("operator", "Read events", "status", "Read on the topic {}.events"),
        ("operator", "Describe worker", "status", "Describe on the group {}.worker"),
        ("worker", "Write control", "worker", "on the topic {}.control"),
        ("worker", "Read worker", "worker", "Read on the group {}.worker"),
        ("fleet", "Read fleet", "fleet", "Read on the group {}.fleet"),
        ("fleet", "Describe worker", "fleet", "on the group {}.worker"),
    ],
)
@pytest.mark.parametrize("sees_topics", [False, True])
def test_a_missing_right_is_named(
    logins, topics, connection, cli, role, without, command, denied, sees_topics
):
    send(connection, looping("run"))
    if sees_topics:
        logins.grant(role, "admin")
    env = logins.grant(role, without=[without])
    env |= {f"LOOPWARDEN_{name}_PORT": str(free_port()) for name in ("GATEWAY", "FLEET")}
    done = cli(*command.split(), env=env, input=lines(looping("run")), timeout=40)
    last = done.stderr.splitlines()[-1]
    assert done.returncode == 1 and "Kafka denies" in last, done.stderr
    assert denied.format(connection.prefix) in last
    assert "Traceback" not in done.stderr and "Kafka is away" not in done.stderr


def test_status_names_the_right_to_read_totals(logins, topics, connection, spawn, cli):
    Worker(spawn).ready()
    send(connection, looping("run"))
    eventually(lambda: records(connection, topics.totals))
    done = cli("status", env=logins.grant("operator", without=["Read totals"]))
    assert done.returncode == 1
    assert f"Kafka denies Read on the topic {topics.totals}" in done.stderr


def test_a_reader_does_not_make_the_broker_create_a_deleted_topic(connection, topics, caplog):
    with Subscriber(connection) as subscriber:
        assert subscriber.wait_ready(60)
        delete_control_topic(connection)
        eventually(lambda: "has been deleted; waiting for a new one" in caplog.text)
        listed = AdminClient({"bootstrap.servers": connection.broker}).list_topics(timeout=30)
    assert topics.control not in listed.topics


def test_a_worker_that_may_not_read_events_exits(logins, topics, spawn):
    worker = Worker(spawn, env=logins.grant("worker", without=["Read events"]))
    assert topics.events in worker.last_words()


def test_a_worker_need_not_read_the_settings(logins, topics, connection, spawn):
    worker = Worker(spawn, env=logins.grant("worker", without=["DescribeConfigs"])).ready()
    send(connection, looping("run"))
    eventually(lambda: len(decisions(connection)) == 2)
    assert len(worker.logged("are not checked: Kafka denies DescribeConfigs")) == 6


def test_a_topic_that_may_not_be_created_is_named(logins, connection, cli):
    done = cli("worker", env=logins.grant("worker"))
    assert f"denies Create on the topic {connection.topics.events}" in done.stderr


def test_clients_say_what_they_lack_and_go_on_once_it_is_granted(logins, connection, caplog):
    run(ensure_topics(connection))
    logins.grant("agent", "admin")
    logins.grant("agent", "proxy", without=["Write events", "Read control"])
    with Emitter(logins.of("agent")) as emitter, Subscriber(logins.of("agent")) as subscriber:
        emitter.session("run").tool_call("ls")
        for right in "Write on the topic {}.events", "Read on the topic {}.control":
            said = f"NOT GUARDED: Kafka denies {right.format(connection.prefix)}"
            eventually(lambda said=said: said in caplog.text)
        logins.grant("agent")
        assert emitter.flush(30) and subscriber.wait_ready(30)
    assert sessions_in(connection) == ["run"]


def test_a_gateway_that_may_write_only_dead_letters_says_so_and_exits(
    logins, topics, connection, spawn
):
    logins.grant("gateway", "admin")
    gateway, env = Gateway(connection), logins.grant("gateway", without=["Write events"])
    process = spawn("gateway", "--port", gateway.port, env=env)
    reply = gateway.wait_until().post("/v1/events", lines(looping("run")).encode())
    denied = f"Kafka denies Write on the topic {topics.events}"
    assert reply.status == 503 and denied in reply.json["error"]
    assert process.wait(30) == 1 and denied in process.err().splitlines()[-1]

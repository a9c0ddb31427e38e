"""A real gateway, and a plain HTTP client for it."""

import http.client
import json
import uuid
from contextlib import closing, contextmanager
from typing import NamedTuple

from loopwarden.client.background import Background
from loopwarden.client.connection import Connection
from loopwarden.schemas import decode_event
from loopwarden.streams.broker import free_port
from loopwarden.streams.gateway.service import GatewaySettings, run_gateway
from tests.support.kafka import decisions, eventually, records
from tests.support.processes import Process, environment


class Reply(NamedTuple):
    status: int
    body: bytes
    headers: http.client.HTTPMessage

    @property
    def json(self):
        return json.loads(self.body)


class Gateway:
    def __init__(self, connection, port=None):
        self.connection, self.port = connection, port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def request(self, method, path, body=None, headers=None):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as link:
            link.request(method, path, body, headers or {})
            response = link.getresponse()
            return Reply(response.status, response.read(), response.headers)

    def post(self, path, body, headers=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        usual = {"Content-Type": "application/json"}
        return self.request("POST", path, body, usual | (headers or {}))

    def health(self):
        """The status of /healthz, or None while nothing listens."""
        try:
            return self.request("GET", "/healthz").status
        except ConnectionError:
            return None

    def wait_until(self, status=200):
        eventually(lambda: self.health() == status, 120)
        return self

    def wait_for_events(self, session_id, count):
        return eventually(lambda: len(found := self.events(session_id)) >= count and found)

    def events(self, session_id):
        """What Kafka has of a session."""
        found = records(self.connection, self.connection.topics.events)
        return [decode_event(r.value) for r in found if r.key == session_id.encode()]

    @contextmanager
    def stream(self, query="", headers=None):
        """Server-sent events, each as a dictionary of its fields."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=90)) as link:
            link.request("GET", f"/v1/decisions?{query}", headers=headers or {})
            response = link.getresponse()
            assert (response.status, response.headers["Content-Type"]) == (200, "text/event-stream")
            yield _messages(response)


class GatewayThread(Gateway):
    """One that runs in this process, where it starts sooner. `route` is a client's way to it."""

    _thread = None

    def start(self, health=200, **settings):
        self.route = Connection(url=self.url, token=settings.get("token"))
        settings = GatewaySettings(port=self.port, **settings)
        self._thread = Background("gateway", lambda: run_gateway(self.connection, settings))
        self._thread.start()
        return self.wait_until(health)

    def stop(self):
        if self._thread:
            self._thread.stop(60)

    def catch_up(self):
        """If it runs, have it know of every decision so far, as it does when it starts."""
        if self._thread:
            self.stop()
            self.start()


def _messages(lines):
    fields, heartbeats = {}, 0
    for line in lines:
        name, _, value = line.decode().rstrip("\n").partition(": ")
        if name in ("event", "id", "data"):
            fields[name] = json.loads(value) if name == "data" else value
        elif line.startswith(b":"):
            heartbeats += 1
            assert heartbeats < 12, "only heartbeats for two minutes"
        elif fields:
            yield fields
            fields = {}


def next_decision(stream):
    return next(message["data"] for message in stream if "data" in message)


def judged(gateway, session_id):
    """The session's decisions, once the worker has got through all that was sent for it.

    It knows that by the stop that it orders for the session, so the test must be done with it.
    """
    marker = {"session_id": session_id, "type": "stop", "reason": unique("marker")}
    gateway.post("/v1/events", [{"session_id": session_id, "type": "session_start"}, marker])

    def up_to_the_marker():
        own = [each for each in decisions(gateway.connection) if each.session_id == session_id]
        return own and marker["reason"] in own[-1].reason and own

    made = eventually(up_to_the_marker)[:-1]
    return [each for each in made if each.reason != "A new run has begun"]


def unique(name):
    return f"{name}-{uuid.uuid4().hex[:8]}"


@contextmanager
def gateway_and_worker(broker, folder):
    """Both, on topics of their own, once the worker judges."""
    gateway = Gateway(Connection(broker=broker, prefix=unique("test")))
    commands = (["gateway", "--port", gateway.port, "--max-body-mib", 2], ["worker"])
    env = environment(gateway.connection)
    processes = [Process(command, folder / command[0], env=env) for command in commands]
    try:
        with gateway.wait_until(200).stream() as stream:
            gateway.post("/v1/events", {"type": "stop", "session_id": "is-the-worker-up"})
            next_decision(stream)
        yield gateway
    finally:
        for process in processes:
            process.end()
            print(process.err()[-4000:])

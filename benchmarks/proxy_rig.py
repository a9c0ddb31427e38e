"""The servers of the proxy's benchmark, and the check that its requests were really judged."""

import os
import sys
import tempfile
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import orjson

from benchmarks.proxy_traffic import KEY, MODEL, Agent
from benchmarks.worker_rig import (
    LOOPWARDEN,
    Process,
    Sender,
    Worker,
    flags,
    new_topics,
    values,
    wait_until,
)
from loopwarden.client.connection import Connection
from loopwarden.streams.broker import free_port

# Without the LOCAL ones, it fetches these lists from the internet.
_LITELLM_SETTINGS = (
    "LITELLM_MODE=PRODUCTION",
    "LITELLM_LOG=ERROR",
    "LITELLM_TELEMETRY_DISABLED=True",
    "LITELLM_LOCAL_MODEL_COST_MAP=True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS=True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS=True",
    "LITELLM_LOCAL_BLOG_POSTS=True",
    "LITELLM_LOCAL_POLICY_TEMPLATES=True",
)


class Server(Process):
    """On loopback. Its port is the last word of its command."""

    def __init__(self, *command: str) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        super().__init__(*command, str(self.port))

    def ask(self, path: str, method: str = "GET") -> Any:
        """Its answer in JSON; None while it does not listen."""
        if self.popen.poll() is not None:
            raise RuntimeError(f"a server exited with {self.popen.returncode}:\n{self.log()}")
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=30)) as link:
            try:
                link.request(method, path)
                return orjson.loads(link.getresponse().read())
            except ConnectionError:
                return None


@contextmanager
def model_server() -> Generator[Server]:
    with Server(sys.executable, "-m", "benchmarks.proxy_upstream") as server:
        wait_until(lambda: server.ask("/report"), "the upstream")
        yield server


@contextmanager
def litellm_proxy(command: str, upstream: Server) -> Generator[Server]:
    """It inherits no variables, so it finds no database, callback or provider's key."""
    model = {"model": f"openai/{MODEL}", "api_base": f"{upstream.url}/v1", "api_key": KEY}
    config = {
        "model_list": [{"model_name": MODEL, "litellm_params": model}],
        "general_settings": {"master_key": KEY},
        "litellm_settings": {"json_logs": True},
    }
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "config.yaml")).write_bytes(orjson.dumps(config))
        env = ("env", "-i", f"PATH={os.environ['PATH']}", f"HOME={folder}", *_LITELLM_SETTINGS)
        options = ("--config", str(file), "--num_workers", "1", "--host", "127.0.0.1", "--port")
        with Server(*env, command, *options) as server:
            wait_until(lambda: server.ask("/health/liveliness"), "LiteLLM")
            yield server


@contextmanager
def loopwarden_proxy(broker: str, upstream: Server, agents: Sequence[Agent]) -> Generator[Server]:
    """A new proxy, worker and topics. At the end, all that `agents` sent must have been judged."""
    connection = new_topics(broker)
    options = (*flags(connection), "--upstream", upstream.url, "--port")
    with Worker(connection) as worker, Server(*LOOPWARDEN, "proxy", *options) as proxy:
        wait_until(lambda: proxy.ask("/healthz") == {"guarding": True}, "the proxy")
        wait_until(worker.ready, "the worker")
        yield proxy
        _check_events(connection, agents, proxy)
        _check_no_decisions(connection)


def _check_events(connection: Connection, agents: Sequence[Agent], proxy: Server) -> None:
    calls = {call_id for agent in agents for call_id in agent.answered}
    expected = Counter(tool_call=len(calls), model_turn=sum(agent.requests for agent in agents))
    topic = connection.topics.events
    with suppress(TimeoutError):  # what is missing is told below
        wait_until(lambda: len(values(connection, topic)) >= expected.total(), "every event", 30)
    events = [orjson.loads(value) for value in values(connection, topic)]
    found = Counter(event.get("type", "tool_call") for event in events)
    if found != expected:
        raise RuntimeError(f"Kafka has {found}, not the expected {expected}:\n{proxy.log()}")
    if missing := calls - {event.get("id") for event in events}:
        raise RuntimeError(f"Kafka has other calls in the place of {len(missing)} that were sent")
    sessions = len({event["session_id"] for event in events})
    if sessions != (wanted := sum(agent.sessions for agent in agents)):
        raise RuntimeError(f"the events are of {sessions} sessions, not {wanted}")


def _check_no_decisions(connection: Connection) -> None:
    def decided() -> set[str]:
        decisions = map(orjson.loads, values(connection, connection.topics.control))
        return {decision["session_id"] for decision in decisions}

    marks = Sender(connection).mark()
    wait_until(lambda: marks <= decided(), "the worker to judge every event", 60)
    if sessions := decided() - marks:
        raise RuntimeError(f"{len(sessions)} healthy sessions were warned or stopped")
    if rejected := values(connection, connection.topics.dead_letter):
        raise RuntimeError(f"{len(rejected)} events were rejected, first {rejected[0]!r:.500}")

"""One run of a client through a real proxy, and what Loopwarden made of it."""

import json
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from urllib.request import ProxyHandler, build_opener

from loopwarden.client.connection import Connection
from loopwarden.schemas import UserTurn, decode_event
from loopwarden.streams.broker import free_port
from tests.integrations.guarded_runs import TASK, WORDS, Run
from tests.support.gateway import unique
from tests.support.kafka import decisions, eventually, records
from tests.support.processes import Process, environment
from tests.support.scripted_model import ScriptedModel
from tests.support.workers import Worker, drain

STOPPED = "Loopwarden stopped this run"
PRICES = '"*" = { input = 100, output = 0 }'  # ten cents a reply
POLICY = """
    [agents."frugal-*"]
    bounds = { max_cost_usd = 0.45 }
"""


class ProxiedRun(Run):
    @property
    def reply(self):
        return self.done.stdout.strip()

    @property
    def words(self):
        """The word that each reported call asked about, or else its tool, by session."""
        found = {event.session_id: [] for event in self.events}
        for call in self.calls:
            asked = (word for word in WORDS if word in str(call.args))
            found[call.session_id].append(next(asked, call.tool))
        return found

    @property
    def user_turns(self):
        return [event for event in self.events if isinstance(event, UserTurn)]

    @property
    def was_advised(self):
        return any(b"Loopwarden" in exchange.request for exchange in self.model.exchanges)


@dataclass
class Fleet:
    """Topics with a worker on them."""

    connection: Connection

    def run(self, folder, client, scripts, agent="agent", aside=None, **settings):
        """The model pauses before each reply, for as long as a worker may take to decide."""
        agent = unique(agent)
        with (
            ScriptedModel(scripts, pause=0.3, aside=aside or _title) as model,
            self._proxy(folder, model, agent) as url,
        ):
            done = client.run(folder, url, TASK, **settings)
        print(done.stdout, done.stderr[-4000:])
        assert done.returncode == 0
        drain(self.connection)
        found = records(self.connection, self.connection.topics.events)
        events = [each for r in found if (each := decode_event(r.value)).agent == agent]
        made = [each for each in decisions(self.connection) if each.agent == agent]
        print(*events, *made, sep="\n")
        return ProxiedRun(done, model, events, made)

    @contextmanager
    def _proxy(self, folder, model, agent):
        port, prices = free_port(), folder / "prices.toml"
        prices.write_text(PRICES)
        flags = ["--upstream", model.url, "--port", port, "--agent", agent, "--prices", prices]
        process = Process(["proxy", *flags], folder / "proxy", env=environment(self.connection))
        try:
            url = f"http://127.0.0.1:{port}"
            eventually(lambda: process.poll() is not None or _is_guarding(url))
            assert process.poll() is None
            yield url
            assert process.stop() == 0  # by which it has sent all its events
            assert "Traceback" not in process.err()
        finally:
            process.end()
            print(process.err()[-4000:])


def _is_guarding(url):
    with suppress(OSError), build_opener(ProxyHandler({})).open(f"{url}/healthz") as response:
        return json.load(response)["guarding"]


def _title(request):
    """opencode asks for one as it starts."""
    return "A title" if "You are a title generator" in json.dumps(request) else None


@contextmanager
def fleet(broker, folder):
    connection, policy = Connection(broker=broker, prefix=unique("test")), folder / "policy.toml"
    policy.write_text(POLICY)

    def spawn(*arguments):
        return Process(arguments, folder / "worker", env=environment(connection))

    worker = Worker(spawn, "--policy", policy)
    try:
        worker.ready()
        yield Fleet(connection)
    finally:
        worker.process.end()
        print(worker.process.err()[-4000:])

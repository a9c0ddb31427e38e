"""Two proxies before one scripted model, on real Kafka, with a worker."""

import time
from collections import defaultdict, deque
from dataclasses import dataclass, field

import pytest

from loopwarden.client.connection import Connection
from loopwarden.schemas import decode_event
from tests.support.gateway import unique
from tests.support.kafka import decisions, eventually, records, send
from tests.support.model_proxy import Chat, Proxy
from tests.support.processes import Process, environment
from tests.support.scripted_model import ScriptedModel

POLICY = """
[agents."thrifty-*"]
bounds = { max_cost_usd = 0.02 }
"""


@dataclass
class Rig:
    """`replies` are what the model says next, whoever asks."""

    connection: Connection
    model: ScriptedModel = None
    proxies: list = field(default_factory=list)
    replies: deque = field(default_factory=deque)
    pause: float = 0.0
    uses_both: bool = False  # proxies
    name: str = ""  # of the test's agents

    def reply(self, _):
        time.sleep(self.pause)
        return self.replies.popleft() if self.replies else "Done."

    def agent(self, kind, *prompt, proxies=1, first=0, session=None, headers=None, **fields):
        ours = {"X-Loopwarden-Agent": self.name}
        ours |= {"X-Loopwarden-Session": session} if session else {}
        self.uses_both |= proxies > 1
        prompt = prompt or [f"Mend the build of {self.name}"]
        return kind(self.proxies[first:proxies], *prompt, headers=ours | (headers or {}), **fields)

    def fail(self, agent):
        """Its next request, at a path that the proxy reads and the model does not serve."""
        is_gemini = ":" in agent.path
        path = agent.path.replace(":", "%3A") if is_gemini else f"{agent.path}/"
        return self.proxies[0].post(path, agent.body(), agent.headers)

    def settle(self, proxies):
        """On a busy machine, one proxy may hear of another's reply late."""
        time.sleep(0.5 * (proxies > 1))

    def sessions(self):
        """The events of the test's agents, by session in the order in which those began."""
        self.replies.clear()
        marks = {unique("mark"): proxy for proxy in self.proxies}
        for mark, proxy in marks.items():
            Chat([proxy], headers={"X-Loopwarden-Session": mark}).ask()

        def up_to_the_marks():
            found = records(self.connection, self.connection.topics.events)
            return marks.keys() <= {record.key.decode() for record in found} and found

        events = [decode_event(record.value) for record in eventually(up_to_the_marks)]
        sessions = defaultdict(list)
        if self.uses_both:  # two may report a call at one moment, and workers drop the copy
            events = {(e.session_id, e.id or n): e for n, e in [*enumerate(events)][::-1]}.values()
        for event in sorted((e for e in events if e.agent == self.name), key=lambda e: e.ts):
            sessions[event.session_id].append(event)
        return dict(sessions)

    def actions(self):
        return [each.action for each in decisions(self.connection) if each.agent == self.name]


@pytest.fixture(scope="module")
def shared_rig(broker, tmp_path_factory):
    rig, folder = (
        Rig(Connection(broker=broker, prefix=unique("test"))),
        tmp_path_factory.mktemp("p"),
    )
    (policy := folder / "policy.toml").write_text(POLICY)
    worker = Process(["worker", "--policy", policy], folder / "w", env=environment(rig.connection))
    try:
        with ScriptedModel({}, aside=rig.reply) as rig.model:
            rig.proxies += (Proxy(rig.connection).start(rig.model.url) for _ in range(2))
            send(rig.connection, [{"type": "stop", "session_id": "is-the-worker-up"}])
            eventually(lambda: decisions(rig.connection), 120)
            yield rig
    finally:
        worker.end()
        for proxy in rig.proxies:
            proxy.stop()


@pytest.fixture
def rig(shared_rig):
    shared_rig.name, shared_rig.pause, shared_rig.uses_both = unique("agent"), 0.0, False
    shared_rig.replies.clear()
    shared_rig.model.exchanges.clear()
    return shared_rig

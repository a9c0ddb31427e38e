"""Random lives of sessions, after each step of which every part agrees on who is stopped.

`Model` restates docs/runs.md. Events go through the gateway's route to the core and the fleet's
model, and decisions come back to the gateway's feed and to a subscriber in each language. Only
Kafka is left out. The agents, the log and the subscribers each have a clock of their own.
"""

import asyncio
import json
import os
import random
import shutil
import subprocess
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import count

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from msgspec import convert

from loopwarden.client import Connection, Subscriber
from loopwarden.client.log_clock import LogClock
from loopwarden.schemas import Decision, decode_event, encode
from loopwarden.streams.fleet import views
from loopwarden.streams.gateway.decisions import Decisions
from loopwarden.streams.gateway.events import Events
from loopwarden.streams.gateway.feed import DecisionFeed
from tests.support.control import decision
from tests.support.data import ROOT
from tests.support.fleet import Bench

NAMES, STEPS, IDLE_SECONDS = ("a", "b", "c"), 80, 6 * 3600
WEIGHTS = {
    "work": 4,
    "long_work": 1,
    "loop": 4,
    "speak": 1,
    "end": 5,
    "restart": 1,
    "resend": 3,
    "stop": 2,
    "pardon": 3,
    "idle": 1,
    "skew": 2,
}


@dataclass
class Model:
    live: bool = False
    stopped_by: str | None = None  # "rule" or "operator"
    ended_by_itself_at: float | None = None

    @property
    def stopped(self):
        """Of the run under way or, if there is none, of the next."""
        return self.stopped_by == "operator" or (self.live and self.stopped_by == "rule")

    def work(self):
        if not self.stopped:
            self.stopped_by = None
        self.live, self.ended_by_itself_at = True, None

    long_work = work

    def loop(self):
        self.work()
        self.stopped_by = self.stopped_by or "rule"

    def speak(self):
        self.work()
        self.stopped_by = None if self.stopped_by == "rule" else self.stopped_by

    def end(self):
        self.live, self.ended_by_itself_at = False, None if self.stopped_by else time.time()

    def stop(self):
        if time.time() - (self.ended_by_itself_at or 0) >= 60:
            self.stopped_by = "operator"

    def pardon(self):
        self.stopped_by = self.ended_by_itself_at = None

    def idle(self):
        self.live = False

    def restart(self):
        """These three change nothing."""

    resend = skew = restart


@dataclass
class Agent:
    """Each method gives the events of one step. An agent of release 0.1.0 names no run."""

    name: str
    rng: random.Random
    bench: Bench
    names_runs: bool
    seq: int = 0
    run: int = 0
    ahead: float = 0.0
    sent: list = field(default_factory=list)
    numbers: count = field(default_factory=count)

    def event(self, **fields):
        fields |= {"session_id": self.name, "seq": self.seq, "ts": self.bench.now + self.ahead}
        self.sent.append(fields | ({"run_id": f"run-{self.run}"} if self.names_runs else {}))
        self.seq += 1
        return self.sent[-1]

    def work(self, calls=2):
        numbers = [next(self.numbers) for _ in range(calls)]
        return [self.event(tool="read", args=f"file {n}", output=f"text {n}") for n in numbers]

    def long_work(self):
        return self.work(140)

    def loop(self):
        n = next(self.numbers)
        calls = range(self.rng.choice([6, 12]))
        return [self.event(tool="bash", args=f"make {n}", output=f"target {n}") for _ in calls]

    def speak(self):
        return [self.event(type="user_turn")]

    def end(self):
        outcome = self.rng.choice(["success", "failure", "stopped", None])
        return [self.event(type="session_end", outcome=outcome), *self.restart()]

    def restart(self):
        self.seq, self.run = 0, self.run + 1
        return []

    def resend(self):
        return self.sent[self.rng.randint(0, len(self.sent)) :][: self.rng.randint(1, 400)]

    def stop(self):
        return [{"session_id": self.name, "type": "stop", "id": str(next(self.numbers))}]

    def pardon(self):
        return [self.stop()[0] | {"type": "pardon"}]

    def idle(self):
        self.sent = []  # nobody resends after six hours
        return self.restart()

    def skew(self):
        """The clock jumps ahead, or the agent starts again on a machine whose clock is behind."""
        jump = self.rng.choice([5, 20, 7200]) + self.rng.random()
        self.ahead += (sign := self.rng.choice([1, -1])) * jump
        return [] if sign > 0 else self.restart()


class System:
    """Stands between the gateway and the rest, as Kafka would."""

    def __init__(self):
        self.bench, self.clock, self.delivered = Bench(), LogClock(), 0
        self.feed, self.subscriber = DecisionFeed(IDLE_SECONDS), Subscriber(Connection())
        self.feed.caught_up.set()
        self.subscriber._catch_up()

    def prepare(self, event):
        return b"", encode(event)

    async def publish(self, encoded, timeout):
        self.bench.send(*(decode_event(value) for _, value in encoded))

    def deliver(self):
        """Pass on the new decisions, and return the id of one that marks their end."""
        news = [*zip(self.bench.decisions, self.bench.times, strict=True)][self.delivered :]
        self.delivered += len(news)
        last = convert(decision("*", "warn", scope="fleet"), Decision)
        for made, caused in [*news, (last, self.bench.now)]:
            self.clock.measure(self.bench.now, time.time())
            received = self.clock.received(made, self.bench.now, caused, time.time())
            self.feed.add(received)
            self.subscriber._receive(received)
        return last.id

    def in_the_core(self, name, live):
        session = self.bench.sessions.get(name)
        return bool(
            session and (session.enforced.killed if live else session.enforced.until_pardoned)
        )

    def in_the_fleet(self, name, live):
        session = self.bench.fleet.sessions.by_id.get(name)
        return bool(session and views.summary(session)["kill" if live else "until_pardoned"])


@pytest.fixture(scope="module")
def observer_script(tmp_path_factory):
    if not (shutil.which("node") and (ROOT / "client/js/node_modules").is_dir()):
        pytest.skip("needs Node, and `npm install` in client/js")
    built = tmp_path_factory.mktemp("js")
    (built / "package.json").write_text('{"type": "module"}')
    compile = ("node_modules/.bin/tsc", "--noEmit", "false", "--outDir", built)
    subprocess.run(compile, cwd=ROOT / "client/js", check=True)
    return built / "test/observer.js"


@asynccontextmanager
async def serving(system, script):
    """Yields a client of the gateway, and a function that questions the TypeScript subscriber."""
    app = web.Application()
    app.router.add_post("/v1/events", Events(system, system.feed).post)
    app.router.add_get("/v1/decisions", Decisions(system.feed).get)
    async with TestClient(TestServer(app, handler_cancellation=True)) as gateway:
        env = {"PATH": os.environ["PATH"], "LOOPWARDEN_URL": str(gateway.make_url("/"))}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        node = await asyncio.create_subprocess_exec("node", script, env=env, **pipes)

        async def ask(**question):
            node.stdin.write(json.dumps(question).encode() + b"\n")
            return json.loads(await node.stdout.readline())

        try:
            await node.stdout.readline()
            yield gateway, ask
        finally:
            node.kill()
            await node.wait()


@pytest.mark.parametrize("seed", range(int(os.environ.get("LIFECYCLE_SEEDS", "12"))))
async def test_every_part_agrees_on_who_is_stopped(seed, observer_script, monkeypatch):
    rng, system = random.Random(seed), System()
    bench, local_skew = system.bench, rng.choice([0, -30, 30])
    monkeypatch.setattr(time, "time", lambda: bench.now + local_skew)
    agents = {name: Agent(name, rng, bench, names_runs=rng.random() < 0.5) for name in NAMES}
    models, began, story = {name: Model() for name in NAMES}, {}, []
    async with serving(system, observer_script) as (gateway, ask):
        for _ in range(STEPS):
            name, (step,) = rng.choice(NAMES), rng.choices([*WEIGHTS], [*WEIGHTS.values()])
            if step == "end" and not models[name].live:
                continue
            story.append(f"{step} {name}")
            bench.now += IDLE_SECONDS + 1 if step == "idle" else 1
            for each in NAMES if step == "idle" else [name]:
                getattr(models[each], step)()
                if events := getattr(agents[each], step)():
                    assert (await gateway.post("/v1/events", json=events)).status == 200
            last = system.deliver()

            live = [name for name in NAMES if models[name].live]
            over = [name for name in NAMES if name not in live]
            began |= dict.fromkeys(over, time.time() + 0.5)
            typescript = await ask(after=last, live=live, over=over)
            bench.wait(0.25)  # only now, since TypeScript's clock does not move with this one
            is_stopped = system.subscriber.is_stopped
            answers = {
                "core": {n for n in NAMES if system.in_the_core(n, n in live)},
                "fleet": {n for n in NAMES if system.in_the_fleet(n, n in live)},
                "gateway": {each.decision.session_id for each in system.feed.stops()},
                "Python": {n for n in NAMES if is_stopped(n, began.get(n))},
                "TypeScript": {*typescript["stopped"]},
            }
            expected = {name for name in NAMES if models[name].stopped}
            assert answers == dict.fromkeys(answers, expected), ", ".join(story)
            standing = [[*filter(is_stopped, live)], typescript["standing"]]
            assert standing == [[name for name in live if name in expected]] * 2, ", ".join(story)
    ids = [made.id for made in bench.decisions]
    assert len(ids) == len({*ids}) > 5

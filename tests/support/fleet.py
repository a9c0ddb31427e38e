"""A fleet for tests: in memory, with a clock that the test moves, or as real processes."""

import json
import zlib
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlencode
from uuid import uuid4

import msgspec
from aiokafka.partitioner import DefaultPartitioner

from loopwarden.client.connection import Connection
from loopwarden.detectors.processor import SessionProcessor
from loopwarden.detectors.state.stored import unpack
from loopwarden.schemas import ModelTurn, Policy, Review, ToolCall
from loopwarden.streams.broker import free_port
from loopwarden.streams.fleet.model import Fleet, Limits
from loopwarden.streams.fleet.rows import StoredItem
from loopwarden.streams.stats.partition import PartitionStats
from loopwarden.streams.stats.reports import StatsReport
from tests.support.kafka import eventually
from tests.support.processes import Process, environment


def call(session_id, tool="bash", **fields):
    """The same call with the same result, unless `fields` say otherwise."""
    same = {"agent": "coder", "args": {"command": "make"}, "output": "nothing to do"}
    return ToolCall(session_id=session_id, tool=tool, **same | fields)


def step(session_id, n, **fields):
    """A call that makes progress."""
    return call(session_id, **{"args": {"file": f"part{n}.py"}, "output": f"text {n}"} | fields)


def turn(session_id, cost_usd=None, **fields):
    """A model's reply that is like no other."""
    usual = {"agent": "coder", "model": "m1", "text": f"Next: {uuid4()}", "tokens": 100}
    return ModelTurn(session_id=session_id, cost_usd=cost_usd, **usual | fields)


def failure(session_id, tool="search", output="connection refused by upstream", **fields):
    return call(session_id, tool, output=output, status="error", **fields)


class Bench:
    """Workers' statistics and a fleet model, joined in memory."""

    def __init__(self, policy=None, partitions=3, now=1_800_000_000.0, **limits):
        self.now, self.policy, self.limits = now, Policy(policy), Limits(**limits)
        self.fleet = Fleet(self.limits, partitions)
        self.logs = [[] for _ in range(partitions)]
        self.stats = [PartitionStats(partition) for partition in range(partitions)]
        self.sessions, self.session_stats = {}, {}
        self.processors = [SessionProcessor(self.policy, self.sessions) for _ in range(partitions)]
        self.decisions, self.times = [], []
        self.reports, self.rows = [], {}  # as the totals topic and the fleet app's table have them

    def send(self, *events, partition=None):
        every = list(range(len(self.logs)))
        for event in events:
            home = DefaultPartitioner()(event.session_id.encode(), every, every)
            where = home if partition is None else partition
            self.logs[where].append((self.now, event))
            self.decisions += (made := self.judge(where, len(self.logs[where]) - 1))
            self.times += [self.now] * len(made)

    def judge(self, partition, offset):
        at, event = self.logs[partition][offset]
        stats, name = self.stats[partition], event.session_id
        result = self.processors[partition].process(event, at)
        self.session_stats[name] = stats.observe(
            self.session_stats.get(name), event, result, offset, at
        )
        if isinstance(event, Review):
            stats.add_review(event, offset, at)
        elif getattr(event, "kind", None) == "extension":
            stats.spending.extend(event, at)
        elif offset > stats.offset:
            stats.spending.observe(self.policy, event, result, at)
        stats.advance(offset, at)
        return result.decisions

    def report(self):
        for stats, processor in zip(self.stats, self.processors, strict=True):
            spending = [data for _, data in stats.spending.reports(self.policy, self.now)]
            for data in (*spending, *stats.reports(processor.holds)):
                self.reports.append(data)
                self.fold(data)

    def fold(self, report):
        self._save(self.fleet.fold(unpack(report, StatsReport)))

    def sweep(self):
        changed, expired = self.fleet.expire(self.now)
        self._save(changed)
        for row in expired:
            del self.rows[row.name]

    def restart_fleet(self):
        self.fleet = Fleet(self.limits, len(self.logs), self.fleet.incidents)
        rows = sorted(self.rows.values(), key=zlib.crc32)  # a compacted topic keeps no order
        self._save(self.fleet.restore(unpack(row, StoredItem) for row in rows))

    def _save(self, rows):
        self.rows |= {row.name: msgspec.msgpack.encode(row) for row in rows}

    def wait(self, seconds=1.0):
        """Let the workers report and the fleet app act, four times a second."""
        for _ in range(round(seconds * 4)):
            self.now += 0.25
            self.report()
            for partition, event in self.fleet.step(self.now):
                self.send(event, partition=partition)
            outbox = self.fleet.incidents.outbox
            self.decisions += outbox
            self.times += [self.now] * len(outbox)
            outbox.clear()
        self.report()

    def switch_to(self, policy):
        self.policy = Policy(policy)
        for processor in self.processors:
            processor.policy = self.policy

    def killed(self):
        return {decision.session_id for decision in self.decisions if decision.is_kill}

    def announced(self):
        return [(d.action, d.strategy) for d in self.decisions if d.scope == "fleet"]


class Site:
    """A running fleet app, as its HTTP clients see it."""

    def __init__(self, token=None):
        self.port, self.token = free_port(), token
        self.url = f"http://127.0.0.1:{self.port}/"

    def request(self, path, body=None, headers=None):
        """The status, and the answer as JSON. The status is None if nothing listens."""
        usual = {"Content-Type": "application/json"}
        if self.token:
            usual["Authorization"] = f"Bearer {self.token}"
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        link = HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            link.request("POST" if data else "GET", f"/{path}", data, usual | (headers or {}))
            response = link.getresponse()
            return response.status, json.load(response)
        except ConnectionError:
            return None, None
        finally:
            link.close()

    def get(self, name, **query):
        """The first good answer of /api/NAME."""

        def answer():
            status, found = self.request(f"api/{name}?{urlencode(query)}")
            return status == 200 and [found]

        return eventually(answer)[0]

    def state(self, session_id):
        return self.get("session", id=session_id)["session"]["state"]


@contextmanager
def running(broker, folder, *fleet_flags, policy="", token=None, workers=1, prepare=None):
    """Workers and a fleet app on topics of their own. Yields the connection and the site.

    `prepare` is called with the connection before they start. `site.restart()` restarts the app.
    """
    connection, site = Connection(broker=broker, prefix=f"test-{uuid4().hex[:12]}"), Site(token)
    (folder / "policy.toml").write_text(policy)
    env = environment(connection) | ({"LOOPWARDEN_TOKEN": token} if token else {})
    fleet_command, started = ("fleet", "--port", site.port, *fleet_flags), []

    def start(*command):
        started.append(Process(command, folder / f"{command[0]}-{len(started)}", env=env))

    def restart():
        assert started[-1].stop() == 0
        start(*fleet_command)
        site.get("overview")

    site.restart = restart
    if prepare:
        prepare(connection)
    try:
        for _ in range(workers):
            start("worker", "--policy", folder / "policy.toml")
        start(*fleet_command)
        site.get("overview")
        eventually(lambda: _share_the_partitions(started[:workers]))
        yield connection, site
    finally:
        for process in started:
            process.end()
            print(process.err()[-4000:])


def _share_the_partitions(workers):
    """Whether each has said that it is ready, with partitions that no other has."""
    said = [[line for line in worker.err().splitlines() if '"Ready"' in line] for worker in workers]
    shares = [lines and json.loads(lines[-1])["partitions"] for lines in said]
    return all(shares) and sum(map(len, shares)) == len(set().union(*shares))

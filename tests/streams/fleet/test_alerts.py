"""Alerts, against a local stand-in for a webhook and for Slack."""

import json
import signal
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import aiohttp
import pytest
from msgspec.structs import replace

from loopwarden.schemas import decode_decision
from loopwarden.streams.fleet import alerts
from loopwarden.streams.fleet.alerts import Destination, deliver
from tests.support.fleet import Bench, Site, call, failure
from tests.support.kafka import decisions, eventually, looping, send


class Hook(ThreadingHTTPServer):
    """Answers with each of `statuses` in turn, and then with `usual`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Answer)
        self.url = f"http://127.0.0.1:{self.server_port}/secret-path"
        self.statuses, self.usual, self.tries, self.taken = [], 200, [], []


class Answer(BaseHTTPRequestHandler):
    def do_POST(self):
        hook = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = hook.statuses.pop(0) if hook.statuses else hook.usual
        hook.tries.append(self.headers["Idempotency-Key"])
        if status == 200:
            hook.taken.append(body)
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hooks():
    with Hook() as first, Hook() as second:
        for hook in (first, second):
            threading.Thread(target=hook.serve_forever, args=(0.01,), daemon=True).start()
        yield first, second
        first.shutdown()
        second.shutdown()


@pytest.fixture
def ladder():
    """One session's warning, stop and escalation."""
    bench = Bench()
    bench.send(*[call("<!channel> & co")] * 12)
    return bench.decisions


@pytest.mark.parametrize(("least", "count"), [("warn", 3), ("stop", 2), ("escalate", 1)])
def test_each_destination_has_its_minimum(ladder, least, count):
    assert sum(Destination("webhook", "", least).wants(d, ()) for d in ladder) == count


def test_success_is_no_alert_and_an_outage_stands_for_its_warnings(ladder):
    warning, stop, _ = ladder
    everything = Destination("webhook", "", "warn")
    assert not everything.wants(replace(stop, strategy="contract_met"), ())
    assert not everything.wants(warning, {"bash"})
    assert everything.wants(replace(warning, scope="fleet", action="continue"), {"bash"})


def test_slack_gets_one_message_for_a_burst_and_nobody_is_pinged(ladder):
    text = json.loads(Destination("slack", "").body(ladder * 100))["text"]
    assert "&lt;!channel&gt; &amp; co" in text
    assert "<" not in text
    assert text.splitlines()[15:] == ["and 285 more"]


@pytest.mark.parametrize(
    ("statuses", "tries", "taken"), [([503, 429, 408], 4, 1), ([404], 1, 0), ([302], 1, 0)]
)
async def test_only_passing_failures_are_retried(
    hooks, ladder, monkeypatch, statuses, tries, taken
):
    monkeypatch.setattr(alerts, "FIRST_RETRY_SECONDS", 0.001)
    hook = hooks[0]
    hook.statuses = [*statuses]
    async with aiohttp.ClientSession() as http:
        await deliver(http, Destination("webhook", hook.url), ladder[:1], time.time() + 60)
    assert (hook.tries, len(hook.taken)) == ([ladder[0].id] * tries, taken)


def test_a_dead_destination_stalls_nothing_and_loses_nothing(connection, spawn, hooks):
    (webhook, slack), site = hooks, Site()
    webhook.usual = 500
    command = ("fleet", "--port", site.port, "--outage-sessions", 5, "--session-timeout", 3)
    command += ("--webhook", webhook.url, "--webhook-min-action", "stop", "--slack", slack.url)
    spawn("worker")
    fleet = spawn(*command)
    site.get("overview")
    send(connection, looping("stuck"))
    eventually(lambda: len(webhook.tries) >= 2)
    send(connection, [failure(f"s{n}") for n in range(5)])
    eventually(lambda: slack.taken)
    assert b"Shared outage: 5 sessions are failing on search" in slack.taken[0]
    assert not webhook.taken

    assert fleet.stop(signal.SIGTERM) == 0
    send(connection, looping("meanwhile"))
    webhook.usual = 200
    spawn(*command)
    eventually(lambda: len(webhook.taken) >= 3)
    assert [*map(decode_decision, webhook.taken)] == [
        decision for decision in decisions(connection) if decision.action != "warn"
    ]
    assert len(slack.taken) == 1
    assert "secret-path" not in fleet.err()

"""How a call with no `status` is classified, and that every part goes by the same answer."""

import pytest

from loopwarden.client import Scrubber
from loopwarden.detectors import Warden
from loopwarden.detectors.classify.facts import classify
from loopwarden.history.timeline import Timeline
from loopwarden.schemas import Policy, ToolCall
from loopwarden.streams.fleet.errors import signature
from loopwarden.streams.fleet.timeline import Logged
from tests.detectors.scenarios.parts import NAMES
from tests.support import patterns
from tests.support.fleet import Bench
from tests.support.runs import call, judged, session, stopped_at

FRAMES = '  File "app.py", line 3, in main\n    run()\n' * 8
FAILURES = [
    "503 Service Unavailable",
    "HTTP 503",
    "HTTP/1.1 502 Bad Gateway\n" + "x-header: value\n" * 20,
    "<html>\r\n<head><title>504 Gateway Time-out</title></head>" + "<p>nginx</p>" * 30,
    '{"status": 503, "message": "try later"}',
    "401 Unauthorized",
    "Connection refused",
    "curl: (7) Failed to connect to api port 443: Connection refused",
    "connect ECONNREFUSED 10.0.0.7:5432",
    "Request failed with status code 503",
    "529 Overloaded",
    "<!DOCTYPE html>\n<html lang=en><head><meta charset=utf-8><title>503</title>" + "<p>" * 90,
    "HTTPConnectionPool(host='api'): "
    + "Max retries exceeded. " * 12
    + "(Caused by: Connection refused)",
    '{"body": "", "status_code": 503}',
    '{"content": "no", "isError": true}',
    '{\n  "data": null,\n  "error": "db down"\n}',
    "Exit code 1",
    "Exit code 127\nsomething else",
    "An error occurred (Throttling)",
    "<tool_use_error>File has not been read yet</tool_use_error>",
    f"Traceback (most recent call last):\n{FRAMES}KeyboardInterrupt",
    f"starting\n{FRAMES}KeyError: 'tenant'",
    "requests.exceptions.SSLError: bad handshake",
    "Unknown column x",
    "Invalid quantity: 0",
    "Error: none of the files matched",
    "Error: 0x80070005",
    "Failed: 2, Passed: 10",
    '{"error": "quota"}',
    "bash: foo: command not found",
]
OTHERS = [
    "Invalidated /img/7.png",
    "Failed: 0, Passed: 12",
    "Failures: 0 Errors: 0",
    "Failed tests: 0",
    "Errors: none",
    "Failed:     0, Passed:    12",
    "Failures    : 0",
    "Failed test cases: 0",
    "Invalid rows: 0, valid rows: 120",
    "Status: 500 rows imported",
    "done: true, error: false",
    "uploaded ok, error: <nil>",
    "ok: 1 error: 0 skipped: 0",
    "Last error: -",
    "Request completed with code 200",
    '{"return_code": 200}',
    '{"errors": {"count": 0}}',
    '{"jobs": [{"ok": false}]}',
    "Unknown: 0, Known: 4",
    "Fatalities fell in 2020",
    "Exceptional results",
    "Error rate: 0.2%",
    "error.log\nmain.py",
    "failed_jobs\nusers",
    '{"error": null, "id": 7}',
    '{"error": ""}',
    '{"errors": [], "id": 7}',
    "epoch 3\nmean squared error: 0.31",
    "ok=3 changed=0 unreachable=0 failed=0",
    "503",
    "500 internal links checked",
    "A guide. " * 20 + "A 502 Bad Gateway means that a proxy got no answer. " + "Read on. " * 20,
]


def facts(output, tool="http", args="/orders", **fields):
    return classify(ToolCall(session_id="s", tool=tool, args=args, output=output, **fields))


def answers(output):
    """Whether it failed, according to each part that asks."""
    event, bench, timeline = facts(output).event, Bench(), Timeline(Policy(), "s")
    bench.send(event)
    bench.report()
    timeline.judge(event)
    retry = [patterns.call("http", "/orders", output), patterns.call("http", "/orders/", "ok")]
    return {
        "rules": bench.sessions["s"].window[-1].failed,
        "totals": bench.fleet.sessions.by_id["s"].errors == 1,
        "patterns": bool(patterns.found("retry", *retry)),
        "replay": timeline.entries()[0].failed,
        "dashboard": Logged.of(0, 0, event, chars=None).shown["failed"],
        "private": classify(Scrubber(private=True).event(event)).failed,
    }


@pytest.mark.parametrize("output", FAILURES + OTHERS, ids=lambda output: output[:30])
def test_every_part_agrees_on_what_failed(output):
    found = answers(output)
    assert found == dict.fromkeys(found, output in FAILURES)


def test_a_status_overrules_the_words():
    assert not facts("Connection refused", status="ok").failed
    assert facts("All done", status="error").failed


def test_words_that_a_call_asked_for_or_read_are_content():
    line = "12: db: connection refused"
    assert facts(line, "bash", "psql").failed
    assert not facts(line, "bash", 'grep -n "Connection refused" app.log').failed
    log = "started\nValueError: no tenant"
    assert (facts(log, "bash").failed, facts(log, "read_file").failed) == (True, False)


@pytest.mark.parametrize(
    "reply", ["Invalidated /img/{}.png", "Failed: 0, Passed: 12", '{{"errors": []}}']
)
def test_batch_work_whose_replies_only_resemble_errors_is_left_alone(reply):
    assert (
        judged([call("run", {"path": f"/img/{n}.png"}, reply.format(n)) for n in range(30)]) == []
    )


@pytest.mark.parametrize("exempt", [False, True])
@pytest.mark.parametrize("reply", ["503 Service Unavailable", "Connection refused"])
def test_retries_with_no_status_show_an_outage(reply, exempt):
    bench = Bench({"defaults": {"exempt": exempt}})
    for _ in range(12):
        bench.send(*(ToolCall(session_id=f"s{n}", **call("search", "x", reply)) for n in range(60)))
        bench.wait(2)
    assert (bench.announced(), bench.killed()) == ([("escalate", "shared_outage")], set())


@pytest.mark.parametrize("scrubber", [Scrubber(), Scrubber(private=True)])
def test_a_slow_health_check_is_a_poll_and_a_fast_one_is_a_loop(scrubber):
    def stop(gap):
        warden, events = (
            Warden(),
            session([call("health", {}, "503 Service Unavailable")] * 20, gap),
        )
        return stopped_at(d for event in events for d in warden.judge(scrubber.event(event)))

    assert (stop(60), stop(2)) == (None, 7)


def ticket_loop(tool, reply, args=None):
    steps = [
        call(tool, args or {"title": "Printer is down"}, reply.format(n)) for n in range(101, 131)
    ]
    return stopped_at(judged(steps))


@pytest.mark.parametrize(
    ("tool", "reply"),
    [
        *((tool, "Ticket #{} created") for tool in ("create_ticket", "open_ticket", "helpdesk")),
        ("mcp__jira__newIssue", "OPS-{}"),
        ("file_bug", '{{"id": {}}}'),
        ("jira", '{{"id": {}, "status": "created"}}'),
    ],
)
def test_one_ticket_filed_again_and_again_is_stopped_whatever_the_tool_is_called(tool, reply):
    assert ticket_loop(tool, reply) == 5


@pytest.mark.parametrize(
    ("tool", "args"),
    [
        ("open_next_ticket", None),
        ("get_event", None),
        ("poll", None),
        ("bash", "queue pop"),
        ("process", {"queue": "orders"}),
        ("bash", "./migrate.sh --step"),
    ],
)
def test_taking_up_one_ticket_after_another_is_progress(tool, args):
    assert ticket_loop(tool, "Ticket #{} created by Ann", args) is None


def test_a_command_that_files_the_same_text_again_and_again_is_stopped():
    assert ticket_loop("bash", "Opened issue #{}", {"command": 'tix "Printer is down"'}) == 5


def test_tickets_that_differ_only_in_their_description_are_progress():
    steps = [
        call("tracker", {"project": "Web shop", "description": name}, f"Task #{n} created")
        for n, name in enumerate(NAMES)
    ]
    assert judged(steps) == []


@pytest.mark.parametrize(
    "reply",
    [
        "ERROR in the nightly job\n{padding}\n{name} is the cause\n{padding}",
        "{padding}\n{name} is the cause\n{padding}\nsh: notify-send: command not found",
        'Labelled #{n} "Connection refused on deploy" as infra',
    ],
)
def test_new_content_beside_a_failure_is_progress(reply):
    replies = (reply.format(n=n, name=name, padding="-" * 300) for n, name in enumerate(NAMES))
    assert judged([call("fetch", f"item {n}", text) for n, text in enumerate(replies)]) == []


@pytest.mark.parametrize(
    ("reply", "stopped"),
    [
        ("build pending\nExit code: 8", False),
        ("status: pending, last error: timeout", False),
        ("x " * 150 + "status: in_progress " + "x " * 300, False),
        ("Error: 503 Service Unavailable", True),
    ],
)
def test_only_an_error_message_keeps_a_slow_poll_from_being_excused(reply, stopped):
    assert (stopped_at(judged([call(output=reply)] * 20, gap=60)) is not None) == stopped


def test_private_replies_show_a_services_failure_with_or_without_a_status():
    for status in (None, "error"):
        events = (facts(f"GET /{n}: 503 Service Unavailable", status=status).event for n in "ab")
        sealed = [Scrubber(private=True).event(event).output.encode() for event in events]
        assert signature(sealed[0]) == signature(sealed[1])


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("open_file", "unknown"),
        ("open_pull_request", "acts"),
        ("get_open_ticket", "reads"),
        ("mcp__tag_manager__get_container", "reads"),
        ("mcp__search__web", "searches"),
        ("browser_click", "clicks"),
    ],
)
def test_the_kind_of_tool(name, kind):
    assert facts("", name).tool.kind == kind


def test_emptiness_and_waiting():
    assert [facts("No results", tool).empty for tool in ("search", "update")] == [True, False]
    replies = ("state: building", "state: failing", "log line\n" * 90 + "still running")
    assert [facts(reply).waiting for reply in replies] == ["at_start", None, "at_end"]

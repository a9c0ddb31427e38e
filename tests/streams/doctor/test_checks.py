import pytest

from loopwarden.cli import doctor
from loopwarden.client.connection import Connection
from loopwarden.detectors import Warden
from loopwarden.schemas import (
    InvalidEvent,
    ModelTurn,
    Pardon,
    Policy,
    SessionEnd,
    Stop,
    ToolCall,
    event_from,
)
from loopwarden.streams.doctor.policy import check_policy
from loopwarden.streams.doctor.stops import Stops
from loopwarden.streams.traffic import Traffic
from tests.support.kafka import looping

PROXIED = {"loopwarden.proxy": True}


def ended(outcome):
    return SessionEnd(session_id="s", outcome=outcome)


@pytest.mark.parametrize(
    ("events", "age", "result"),
    [
        (looping("s"), 5, "note"),
        (looping("s"), 60, "problem"),
        (looping("s", 12), 5, "problem"),
        ([*looping("s", 12), ended("success")], 60, "problem"),
        ([*looping("s", 12), ended("stopped")], 60, "ok"),
        ([*looping("s"), ended("stopped")], 60, "ok"),
        ([*looping("s"), ended("failure")], 60, "ok"),
        ([*looping("s"), Pardon(session_id="s")], 60, "ok"),
        (looping("s", 12, labels=PROXIED), 60, "ok"),
        ([*looping("s", labels=PROXIED), *[ModelTurn(session_id="s")] * 3], 5, "problem"),
        ([Stop(session_id="s")], 60, "ok"),
        ([*looping("s", 1), Stop(session_id="s")], 60, "problem"),
    ],
)
def test_which_stops_are_unconfirmed(events, age, result):
    stops, warden = Stops(), Warden()
    for at, event in enumerate(events):
        for decision in warden.judge(event):
            stops.decided(decision, at)
    for at, event in enumerate(events):
        stops.add(event, at)
    assert [check.result for check in stops.checks(0, len(events) + age)] == [result]
    assert [check.result for check in stops.checks(len(events), 1000)] == ["ok"]


def policy_checks(document, *calls):
    traffic = Traffic(0)
    for agent, tool in calls:
        traffic.add(ToolCall(session_id=agent or "s", agent=agent, tool=tool), 1, True)
    return [(c.result, c.text, c.advice) for c in check_policy(Policy(document), traffic)]


def test_sections_that_match_nothing():
    document = {
        "agents": {"code*": {"tools": {"bash": {}, "search": {}}}, "ghost": {"tools": {"ls": {}}}},
        "tools": {"Bash": {}, "sea?ch": {}},
        "budgets": {"daily": {"max_cost_usd": 1, "per": "day", "agent": "finders"}},
    }
    assert policy_checks(document, ("coder", "bash"), ("finder", "search")) == [
        ("problem", "[agents.code*.tools.search] matches no tool seen", "Seen: bash"),
        ("problem", "[agents.ghost] matches no agent seen", "Seen: coder, finder"),
        ("problem", "[tools.Bash] matches no tool seen", "Did you mean `bash`?"),
        ("problem", "[budgets.daily] matches no agent seen", "Did you mean `finder`?"),
    ]


def test_a_pattern_does_not_match_sessions_that_name_no_agent():
    ((result, text, _),) = policy_checks({"agents": {"*": {}}}, (None, "bash"))
    assert (result, text) == ("problem", "[agents.*] matches no agent seen")


def test_a_policy_that_stops_no_loop():
    ((result, text, _),) = policy_checks({"tools": {"*": {"exempt": True}}}, ("coder", "bash"))
    assert (result, text) == ("problem", "Agent coder is not stopped after 100 identical calls")


def test_a_probe_cannot_name_a_real_session_and_starts_none():
    with pytest.raises(InvalidEvent, match="loopwarden-probe/"):
        event_from({"type": "probe", "session_id": "run-7"})
    warden = Warden()
    assert not warden.judge(event_from({"type": "probe", "session_id": "loopwarden-probe/1"}))
    assert not warden.sessions


@pytest.mark.parametrize(
    ("connection", "url", "listens", "expected"),
    [
        (Connection(), None, True, (Connection(), "http://127.0.0.1:4318")),
        (Connection(), None, False, (Connection(), None)),
        (Connection(prefix="b"), None, True, (Connection(prefix="b"), None)),
        (Connection(), "http://localhost:1", True, (Connection(), "http://localhost:1")),
        (Connection(), "http://localhost:1", False, (None, "http://localhost:1")),
        (Connection(), "https://gateway.test", True, (None, "https://gateway.test")),
    ],
)
def test_default_addresses_are_tried_only_together(monkeypatch, connection, url, listens, expected):
    monkeypatch.setattr(doctor, "_listens", lambda address: listens)
    assert doctor._addresses(connection, url) == expected

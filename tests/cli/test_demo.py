import io
import json
from urllib.request import urlopen

import pytest
from rich.console import Console
from rich.live import Live

from loopwarden.cli import demo_screen
from loopwarden.detectors import Warden
from loopwarden.schemas import SessionEnd, SessionStart
from loopwarden.streams.demo.agents import AGENTS
from loopwarden.streams.demo.state import DemoState
from tests.support.fleet import call
from tests.support.kafka import looping
from tests.support.local import alive, family, said

STUCK = {agent.name for agent in AGENTS if agent.stuck}


def test_stuck_agents_are_killed_and_the_rest_are_spared(spawn, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    env = {"TMPDIR": str(scratch), "LOOPWARDEN_OUTAGE_SESSIONS": "0"}  # not meant for the demo
    demo = spawn("demo", "--duration", 20, "--json", env=env)
    with urlopen(said(demo, r"Dashboard (\S+),")[1]) as page:
        assert b"Loopwarden" in page.read()
    children = family(demo)
    assert demo.wait(180) == 0
    assert not alive(children)
    assert not list(scratch.glob("loopwarden-*"))

    lines = [json.loads(line) for line in demo.out().splitlines()]
    assert all("action" in line or line["type"] == "session_end" for line in lines)
    stops = {d["session_id"]: d["agent"] for d in lines if d.get("action") == "stop"}
    killed = {end["session_id"] for end in lines if end.get("outcome") == "stopped"}
    assert set(stops.values()) == STUCK
    assert killed == stops.keys()
    assert any(end.get("outcome") == "success" for end in lines)
    fleet = [(d["action"], d["strategy"]) for d in lines if d.get("scope") == "fleet"]
    assert fleet == [("escalate", "shared_outage")]
    assert f"Stuck sessions killed: {len(killed)}. Healthy ones killed: 0" in demo.err()


@pytest.mark.parametrize("duration", ["0", "-1", "nan", "soon"])
def test_a_bad_duration_is_refused(cli, duration):
    result = cli("demo", "--duration", duration)
    assert (result.returncode, result.stdout) == (2, "")
    assert "--duration" in result.stderr


def terminal(monkeypatch, width=80, height=24):
    console = Console(file=io.StringIO(), width=width, height=height, markup=False)
    monkeypatch.setattr(demo_screen, "out", console)
    return console


def kill(state, display, session_id):
    warden = Warden()
    state.on_event(SessionStart(session_id=session_id))
    for event in looping(session_id, 5):
        state.on_event(event)
        for decision in warden.judge(event):
            display.decision(decision, state.on_decision(decision))
    state.on_event(end := SessionEnd(session_id=session_id, outcome="stopped"))
    display.session_end(end)


@pytest.mark.parametrize(("width", "height"), [(80, 24), (160, 50)])
def test_the_screen_fills_the_terminal_and_shows_strangers_as_text(monkeypatch, width, height):
    console, state = terminal(monkeypatch, width, height), DemoState(AGENTS)
    screen = demo_screen.Screen(state, live := Live(console=console), "http://127.0.0.1:8321")
    kill(state, screen, "reader-1")
    kill(state, screen, "[red]\x1b[2J")
    screen.frame(75)
    console.print(live.renderable)

    text = console.file.getvalue()
    assert len(text.splitlines()) == height
    (row,) = (line for line in text.splitlines() if line.startswith("reader-1"))
    assert row.split()[-3:] == ["•••!••■", "killed:", "exact_repeat"]
    assert all(agent.does in text for agent in AGENTS)
    assert "1:15   5 calls   0 finished   1 killed" in text
    assert "[red]" in text
    assert "\x1b" not in text


def test_a_decision_that_overtakes_its_call_is_still_shown_after_it():
    state, warden = DemoState(AGENTS), Warden()
    state.on_event(SessionStart(session_id="reader-1"))
    for seq in range(3):
        event = call("reader-1", seq=seq)
        for decision in warden.judge(event):
            state.on_decision(decision)
        state.on_event(event)
    assert list(state.rows["reader"].marks) == ["ok", "ok", "ok", "warn"]


def test_plain_lines_tell_the_story_without_a_groups_warnings(monkeypatch):
    console, state = terminal(monkeypatch), DemoState(AGENTS)
    for session_id in ("reader-1", "checkout-7"):
        kill(state, demo_screen.PlainLines(state), session_id)
    assert [line.split()[1:3] for line in console.file.getvalue().splitlines()] == [
        ["WARN", "reader-1"],
        ["STOP", "reader-1"],
        ["KILLED", "reader-1"],
        ["STOP", "checkout-7"],
        ["KILLED", "checkout-7"],
    ]
    assert "Stuck sessions killed: 1. Healthy ones killed: 1" in demo_screen.summary(state)

"""The drawer of a session: its family, its runs, its steps, and Pardon and Stop."""

import signal
import subprocess

import pytest
from playwright.sync_api import expect

from loopwarden.client import Emitter, KillSwitch, Subscriber
from loopwarden.schemas import Pardon, SessionEnd, Stop
from tests.support.browser import confirm, redrawn, row
from tests.support.fleet import call, step, turn
from tests.support.kafka import decisions, eventually, looping, send

STATE = "#session-facts .facts .pill"


@pytest.fixture
def kill(connection, site):
    """Has a real process loop under an id until a kill switch ends it, and confirms that."""

    def kill(session_id):
        with (
            Emitter(connection) as emitter,
            Subscriber(connection) as subscriber,
            KillSwitch(subscriber, emitter) as switch,
        ):
            agent = subprocess.Popen(["sleep", "120"], start_new_session=True)
            try:
                switch.process(session_id, agent)
                send(connection, looping(session_id, cost_usd=0.5))
                assert agent.wait(60) == -signal.SIGTERM
            finally:
                agent.kill()
        eventually(lambda: site.state(session_id) == "stopped")

    return kill


def test_a_child_opens_its_parent_and_a_parent_lists_its_children(page, site, publish):
    publish(step("lead", 0), *(step(f"aide-{n}", 0, parent_session_id="lead") for n in range(53)))
    page.goto(f"{site.url}#session=aide-1")
    page.locator("#session-facts").get_by_role("link", name="lead").click()
    expect(page.locator("#drawer-title")).to_have_text("lead")
    expect(page.locator("#children .range")).to_have_text("1–50 of 53")
    page.locator("#children").get_by_label("Next page").click()
    expect(page.locator("#children .entry")).to_have_count(3)
    child = page.locator("#children .name").last
    name = child.inner_text()
    child.click()
    expect(page.locator("#drawer-title")).to_have_text(name)
    expect(page.locator("#family")).to_be_hidden()


def test_a_confirmed_kill_can_be_pardoned_on_the_page_or_by_command(page, site, kill, cli):
    kill("forgiven")
    page.goto(f"{site.url}#session=forgiven")
    expect(page.locator(STATE)).to_have_text("Killed")
    confirm(page, "#pardon")
    expect(page.locator(STATE)).to_have_text("Pardoned")
    expect(page.locator("#pardon")).to_be_disabled()

    kill("commanded")
    page.goto(f"{site.url}#session=commanded")
    expect(page.locator(STATE)).to_have_text("Killed")
    assert cli("pardon", "commanded").returncode == 0
    expect(page.locator(STATE)).to_have_text("Pardoned")


@pytest.mark.parametrize("late", ["call", "end"])
def test_a_confirmed_kill_stays_confirmed(page, site, connection, kill, late):
    name = f"late-{late}"
    kill(name)
    page.goto(site.url)
    expect(row(page, "kills", name).locator(".pill")).to_have_text("Confirmed")
    last_at = site.get("session", id=name)["session"]["last_at"]
    send(connection, [call(name) if late == "call" else SessionEnd(session_id=name)])
    eventually(lambda: site.get("session", id=name)["session"]["last_at"] > last_at)
    redrawn(page, "kills")
    assert row(page, "kills", name).locator(".pill").inner_text() == "Confirmed"


def test_runs_under_one_id_are_told_apart(page, site, kill, publish):
    kill("nightly")
    page.goto(f"{site.url}#session=nightly")
    expect(page.locator("#session-facts")).to_contain_text("confirmed the kill")
    publish(*(step("nightly", n, cost_usd=0.05, run_id="tuesday") for n in range(2)))
    expect(page.locator(".run-heading")).to_contain_text("Run tuesday")
    expect(page.locator(".run").first.locator(".step.evidence")).to_have_count(5)

    page.reload()
    expect(page.locator(STATE)).to_have_text("Running")
    expect(page.locator("#session-facts")).to_contain_text("run tuesday2 calls$0.10")
    expect(page.locator("#session-facts .banner")).to_have_count(0)
    expect(page.locator(".step")).to_have_count(2)
    page.get_by_text("1 earlier run").click()
    expect(page.locator("#run-list .entry")).to_contain_text("Confirmed5 calls · $2.50")
    page.click("#run-list .entry")
    expect(page.locator("#drawer-title")).to_have_text("Stop of nightly")


def test_a_long_session_shows_every_decision_and_whole_outputs_by_keyboard(page, site, publish):
    output = "word " * 400 + "THE END"
    events = [step("long", 0, output=output)]
    for n in range(1, 6):
        events += [Stop(session_id="long", id=f"s{n}"), Pardon(session_id="long", id=f"p{n}")]
        events += [step("long", 100 * n + each) for each in range(20)]
    publish(*events)
    page.goto(f"{site.url}#session=long")
    expect(page.locator("#timeline .banner b")).to_have_text(["Stopped", "Cleared"] * 5)
    expect(page.locator("#step-count")).to_have_text("64 of 111 events")
    page.keyboard.press("Tab")
    expect(page.get_by_text("Show earlier events")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#step-count")).to_have_text("111 events")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".step[open] pre").last).to_have_text(output)


def test_a_session_does_not_slide_while_it_is_read(page, site, publish):
    publish(*(step("busy", n) for n in range(60)))
    page.goto(f"{site.url}#session=busy")
    read = page.locator(".step", has_text="part52.py")
    read.click()
    place = read.bounding_box()
    publish(*(step("busy", n) for n in range(60, 260)), Stop(session_id="busy"))
    expect(page.locator("#session-facts")).to_contain_text("Stopped by an operator")
    expect(page.locator("#step-count")).to_have_text("261 events")
    assert read.bounding_box() == pytest.approx(place, abs=1)
    results = page.locator(".step .result").all_text_contents()
    assert results == [f"→ text {n}" for n in range(260)]
    page.check("#follow")
    expect(page.locator("#timeline .banner")).to_be_in_viewport()


def test_search_stop_and_pardon(page, site, connection, publish):
    publish(step("healthy", 0))
    page.goto(site.url)
    page.fill("#search", "health")
    page.click("#found a")
    confirm(page, "#stop", "too dear")
    expect(page.locator(STATE)).to_have_text("Stopped")
    confirm(page, "#pardon")
    expect(page.locator(STATE)).to_have_text("Running")
    made = [(d.action, d.reason) for d in decisions(connection) if d.session_id == "healthy"]
    assert made == [("stop", "Stopped by an operator: too dear"), ("continue", "Pardoned")]


def test_a_stop_that_outlasts_its_run_says_so_and_can_be_pardoned(page, site, connection):
    ended = SessionEnd(session_id="barred", outcome="stopped")
    send(connection, [Stop(session_id="barred"), ended])
    eventually(lambda: site.state("barred") == "stopped")
    page.goto(f"{site.url}#session=barred")
    expect(page.locator("#session-facts")).to_contain_text("Its later runs are stopped too")
    expect(page.locator("#stop")).to_be_disabled()
    confirm(page, "#pardon")
    expect(page.locator("#session-facts")).not_to_contain_text("later runs")


def test_the_pardon_prompt_says_what_happens_to_budgets(page, site, connection):
    send(connection, [turn("dear", 2, agent="thrifty")])

    def is_stopped_at_its_next_turn():
        send(connection, [turn("shared", 2, labels={"team": "a"})])
        return site.state("shared") == "stop"

    eventually(is_stopped_at_its_next_turn)
    for name in ("dear", "shared"):
        page.goto(f"{site.url}#session={name}")
        expect(page.locator("#drawer-title")).to_have_text(name)
        expect(page.locator("#session-facts .banner.stop")).to_be_visible()
        page.click("#pardon")
        text = page.inner_text("#ask-text")
        assert "it is granted that budget again" in text
        assert ("does not extend the shared budget" in text) == (name == "shared")
        page.click("#ask-cancel")

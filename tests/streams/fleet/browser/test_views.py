"""The four views of a small fleet, the ways between them, and the pause."""

import json
import re
import time

import pytest
from playwright.sync_api import expect

from loopwarden.schemas import SessionEnd
from tests.support.browser import (
    DATED,
    MARKUP,
    PHONE,
    confirm,
    fits_its_window,
    names,
    redrawn,
    row,
    send_raw,
    term,
)
from tests.support.fleet import call, step, turn
from tests.support.kafka import looping

LONG_NAME = "customer-support-escalation-triage-agent-eu-west-production"
VIEWS = {"now": "#stuck", "review": "#queue", "spend": "#agents", "health": "#dead"}


@pytest.fixture(scope="module", autouse=True)
def fleet(stack, publish):
    paid = turn("talker", 1.5, id="turn-1", text=MARKUP, labels={"team": MARKUP})
    publish(
        paid,
        paid,
        turn("talker", text=MARKUP, model=MARKUP),
        *(step("healthy", n, cost_usd=0.25, tokens=100) for n in range(4)),
        *looping(f"{LONG_NAME}-7", 3, agent=LONG_NAME),
        *looping("unconfirmed"),
        *looping("defiant", 12),
        *looping("confirmed"),
        SessionEnd(session_id="confirmed", outcome="stopped"),
        *looping("dry-run", agent="trial"),
        call("blind", agent="secretive", args=None),
        *looping(MARKUP, 3, agent=MARKUP, tool=MARKUP, args=MARKUP, output=MARKUP),
    )
    send_raw(stack[0], MARKUP.encode())


def test_the_first_view_says_who_is_stuck_and_what_became_of_the_kills(page, site):
    page.goto(site.url)
    expect(page.locator("#link")).to_have_text("Live")
    expect(page.locator("#calls-note")).to_have_text("calls, 0% failed; 2 turns")
    for figure, text in {"calls": "38", "kill-count": "3", "cost": "$2.50", "live": "8"}.items():
        expect(page.locator(f"#{figure}")).to_have_text(text)
    expect(page.locator("#stuck")).to_be_in_viewport(ratio=1)
    assert names(page, "stuck")[:2] == ["defiant", "unconfirmed"]
    fates = {"confirmed": "Confirmed", "unconfirmed": "Not confirmed", "defiant": "Still calling"}
    for name, fate in fates.items():
        expect(row(page, "kills", name).locator(".pill")).to_have_text(fate)
    for chart in ("traffic", "stops", "spend"):
        assert page.locator(f"#{chart}-chart .column i").count()
    expect(page.locator("#banners")).to_contain_text(f"Sessions of team {MARKUP} are stopped")
    expect(page.locator("#welcome")).to_be_hidden()


def test_spend_is_divided_by_agent_tool_model_and_label(page, site):
    page.goto(f"{site.url}#view=spend")
    expect(page.locator("#agents tbody tr").first).to_contain_text("coder$2.50")
    expect(page.locator("#tools tbody tr").first).to_contain_text("bash$1.00")
    expect(page.locator("#models tbody tr").first).to_have_text("m1$1.50100")
    expect(page.locator("#labels tbody tr").first).to_contain_text(f"team={MARKUP}$1.50")
    expect(page.locator("#budgets .bars")).to_have_text(f"{MARKUP}$1.50 of $1.00")
    expect(page.locator("#rules")).to_contain_text("Same call repeated")


def test_health_says_what_goes_unseen(page, site):
    page.goto(f"{site.url}#view=health")
    expect(page.locator("#blind")).to_contain_text("secretive")
    expect(page.locator("#dead")).to_contain_text("not valid JSON")
    expect(page.locator("#lag-note")).to_have_text("0 events behind")
    expect(page.locator("#gaps")).to_contain_text(f"Model {MARKUP} has no price")


def test_a_view_asks_only_for_what_it_shows(page, site):
    asked = set()
    page.on("request", lambda request: asked.update(re.findall(r"/api/([\w-]+)", request.url)))
    page.goto(f"{site.url}#view=review")
    redrawn(page, "stops")
    assert asked == {"overview", "stops", "shadow"}


def test_the_keyboard_and_the_back_button_lead_through_views_and_drawers(page, site):
    page.goto(site.url)
    page.locator("#views a", has_text="Review").press("Enter")
    row(page, "queue", "unconfirmed").press("Enter")
    term(page, "Session").locator("a").press("Enter")
    expect(page.locator("#drawer-title")).to_have_text("unconfirmed")
    page.go_back()
    expect(page.locator("#drawer-title")).to_have_text("Stop of unconfirmed")
    page.keyboard.press("Escape")
    expect(page).to_have_url(f"{site.url}#view=review")
    expect(row(page, "queue", "unconfirmed")).to_be_focused()
    page.reload()
    expect(page.locator("#views [aria-current]")).to_contain_text("Review")
    for _ in range(3):
        page.go_back()
    expect(page.locator("#stuck")).to_be_visible()
    expect(page.locator("#queue")).to_be_hidden()


@pytest.mark.parametrize("size", [{"width": 1280, "height": 800}, PHONE], ids=["laptop", "phone"])
def test_names_are_whole_and_what_agents_wrote_is_text(page, site, size):
    page.set_viewport_size(size)
    is_whole = """element => {
        const range = document.createRange();
        range.selectNodeContents(element);
        const edge = element.closest(".card").getBoundingClientRect().right;
        return range.getBoundingClientRect().right <= edge
            && element.scrollWidth <= element.clientWidth;
    }"""
    for view, card in VIEWS.items():
        page.goto(f"{site.url}#view={view}")
        expect(page.locator(card)).to_contain_text("unconfirmed" if view == "review" else MARKUP)
        if view in ("now", "spend"):
            assert page.locator(card).get_by_text(LONG_NAME, exact=True).evaluate(is_whole)
        assert fits_its_window(page), view
    page.fill("#search", "<IMG")
    expect(page.locator("#found .name")).to_have_text(MARKUP)
    page.click("#found a")
    page.locator(".step summary").first.click()
    expect(page.locator(".step[open] pre").last).to_have_text(MARKUP)
    assert page.locator("img").count() == 1  # the logo


def test_the_timeline_marks_repeats_and_gives_the_reason(page, site):
    page.goto(f"{site.url}#session=unconfirmed")
    expect(page.locator(".step")).to_have_count(5)
    expect(page.locator(".step.evidence")).to_have_count(5)
    expect(page.locator(".step").last).to_contain_text("same call ×5")
    expect(page.locator("#session-facts")).to_contain_text("has not confirmed the kill")
    expect(page.locator("#timeline .banner b")).to_have_text(["Warned", "Stopped"])
    page.goto(f"{site.url}#session=nobody")
    expect(page.locator("#timeline")).to_contain_text("No such session")


def test_the_timeline_shows_model_turns(page, site):
    page.goto(f"{site.url}#session=talker")
    expect(page.locator(".step").first).to_contain_text("Model m1 · 100 tokens · $1.50")
    expect(page.locator(".step").last).to_contain_text("no price")
    expect(page.locator(".step").last).to_contain_text("same reply ×2")
    expect(page.locator(".step .result").first).to_have_text(f"“{MARKUP}”")


def test_times_have_dates(page, site):
    places = {
        "view=now": ["#stuck .aside", "#kills .aside", "#spend-chart .axis"],
        "view=review": ["#queue .aside", "#shadow .aside"],
        "view=spend": ["#range-note", "#budgets h2"],
        "view=health": ["#dead .aside", "#gaps .aside"],
        "session=defiant": ["#session-facts .facts", ".step time", "#timeline .banner time"],
    }
    for address, selectors in places.items():
        page.goto(f"{site.url}#{address}")
        for selector in selectors:
            expect(page.locator(selector).first).to_contain_text(DATED)


def test_search_results_appear_in_view_wherever_the_page_was_scrolled_to(page, site):
    page.goto(f"{site.url}#view=spend")
    expect(page.locator("#patterns")).to_contain_text("retry")
    page.locator("#patterns").scroll_into_view_if_needed()
    assert page.evaluate("scrollY") > 0
    page.fill("#search", "defi")
    expect(row(page, "found", "defiant")).to_be_in_viewport(ratio=1)
    page.fill("#search", "")
    expect(page.locator("#agents")).to_be_visible()


def test_a_pause_shows_its_end_and_stays_in_view(page, site):
    page.goto(site.url)
    page.click("#enforcement")
    page.select_option("#ask-choice", label="For 1 hour")
    page.click("#ask-confirm")
    expect(page.locator("#pause")).to_be_visible()
    until = site.get("overview")["holds"]["paused_until"]
    assert until - time.time() == pytest.approx(3600, abs=120)
    expect(page.locator("#pause")).to_contain_text(time.strftime("%H:%M", time.gmtime(until)))
    expect(page.locator("#pause")).to_contain_text(DATED)

    page.set_viewport_size(PHONE)
    for view, card in VIEWS.items():
        page.goto(f"{site.url}#view={view}")
        expect(page.locator(card)).to_be_visible()
        for top in (0, 300, 100_000):
            page.evaluate("top => scrollTo(0, top)", top)
            expect(page.locator("#pause-text")).to_be_in_viewport(ratio=1)
    confirm(page, "#resume")
    expect(page.locator("#pause")).to_be_hidden()

    page.click("#enforcement")
    page.select_option("#ask-choice", label="Until someone resumes it")
    page.click("#ask-confirm")
    expect(page.locator("#pause")).to_contain_text("paused until someone resumes it")
    confirm(page, "#enforcement")
    expect(page.locator("#pause")).to_be_hidden()


def test_what_a_gateway_rejects_is_shown_with_its_sender(page, site, own_gateway):
    page.goto(f"{site.url}#view=health")
    invalid, sender = {"type": "tool_call", "tool": "bash"}, {"User-Agent": "billing-bot/2"}
    reply = own_gateway.start().post("/v1/events", invalid, sender)
    assert reply.status == 400
    page.locator("#dead .entry", has_text="billing-bot/2").click()
    expect(term(page, "Why")).to_contain_text("session_id")
    expect(term(page, "Sender")).to_have_text("127.0.0.1")
    expect(term(page, "Program")).to_have_text("billing-bot/2")
    expect(term(page, "Request")).to_contain_text("/v1/events, answered with 400")


def test_a_dead_letter_opens_with_its_key_origin_and_agent(page, site, connection):
    event = {"session_id": "bad-7", "agent": "importer", "tool": 5, "output": "x" * 900 + "END"}
    send_raw(connection, json.dumps(event).encode(), b"bad-7")
    page.goto(f"{site.url}#view=health")
    page.locator("#dead .entry", has_text="bad-7").press("Enter")
    expect(term(page, "Key")).to_have_text("bad-7")
    expect(term(page, "Agent")).to_have_text("importer")
    origin = re.compile(rf"{connection.topics.events}, partition \d, offset \d+")
    expect(term(page, "Origin")).to_have_text(origin)
    page.reload()
    expect(page.locator("#details pre")).to_have_text(json.dumps(event))


def test_a_shadow_decision_opens_with_its_session_agent_and_reason(page, site):
    page.goto(f"{site.url}#view=review")
    page.locator("#shadow .entry", has_text="Would stop").click()
    expect(term(page, "Agent")).to_have_text("trial")
    expect(term(page, "Why")).to_contain_text("called 5 times in a row")
    term(page, "Session").get_by_text("dry-run").click()
    expect(page.locator("#timeline")).to_contain_text("Stopped (shadow)")

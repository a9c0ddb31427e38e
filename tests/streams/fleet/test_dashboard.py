"""The dashboard of a real fleet app, over HTTP and in headless Chromium."""

import re
import shutil
import signal

import pytest
from playwright.sync_api import expect, sync_playwright

from loopwarden.client.kafka import producer
from loopwarden.schemas import SessionEnd, Stop
from tests.support.fleet import Site, call, running, step, turn
from tests.support.kafka import decisions, eventually, looping, records, run, send

MARKUP = '<img src=x onerror="document.title=1"> & #?/ é'
TOKEN = "open-sesame"


@pytest.fixture(scope="module")
def stack(broker, tmp_path_factory):
    policy = "[agents.trial]\nshadow = true\n"
    with running(broker, tmp_path_factory.mktemp("fleet"), policy=policy) as (connection, site):
        events = [
            *(step("healthy", n, cost_usd=0.25, tokens=100) for n in range(4)),
            *looping("warned", 3),
            *looping("unconfirmed"),
            *looping("defiant", 12),
            *looping("confirmed"),
            SessionEnd(session_id="confirmed", outcome="stopped"),
            *looping("dry-run", agent="trial"),
            call("blind", agent="secretive", args=None),
            *looping(MARKUP, 3, agent=MARKUP, tool=MARKUP, args=MARKUP, output=MARKUP),
        ]
        send(connection, events)
        run(send_raw(connection, MARKUP.encode()))
        eventually(lambda: site.get("overview")["total"]["calls"] == 38)
        yield connection, site


async def send_raw(connection, value):
    async with producer(connection) as kafka:
        await kafka.send_and_wait(connection.topics.events, value)


@pytest.fixture
def site(stack):
    return stack[1]


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("there is no `chromium` to show the dashboard in")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """It must throw no error, and ask for nothing outside this machine."""
    page, errors, asked = browser.new_page(), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: asked.append(request.url))
    yield page
    page.close()
    assert not errors
    assert all(url.startswith("http://127.0.0.1:") for url in asked)


def confirm(page, button, reason=None):
    page.click(button)
    if reason:
        page.fill("#ask-input", reason)
    page.click("#ask-confirm")


def test_the_overview(page, site):
    page.goto(site.url)
    expect(page.locator("#link")).to_have_text("Live")
    figures = [page.inner_text(f"#{n}") for n in ("calls", "kill-count", "cost", "live")]
    assert figures == ["38", "3", "$1.00", "7"]
    assert page.locator("#stuck .name").all_inner_texts()[:2] == ["defiant", "unconfirmed"]
    for name, fate in [
        ("confirmed", "Confirmed"),
        ("unconfirmed", "Not confirmed"),
        ("defiant", "Still calling"),
    ]:
        expect(page.locator(f"#kills [href='#session={name}'] .pill")).to_have_text(fate)
    expect(page.locator("#shadow")).to_contain_text("Would stop")
    expect(page.locator("#blind")).to_contain_text("secretive")
    expect(page.locator("#dead")).to_contain_text("not valid JSON")
    expect(page.locator("#lag-note")).to_have_text("0 events behind")
    for chart in ("traffic", "stops", "spend"):
        assert page.locator(f"#{chart}-chart .column i").count()


def test_the_timeline_marks_repeats_and_gives_the_reason(page, site):
    page.goto(f"{site.url}#session=unconfirmed")
    expect(page.locator(".step")).to_have_count(5)
    expect(page.locator(".step.evidence")).to_have_count(5)
    expect(page.locator(".step").last).to_contain_text("same call ×5")
    expect(page.locator("#session-facts")).to_contain_text("has not confirmed the kill")
    expect(page.locator("#timeline .banner b")).to_have_text(["Warned", "Stopped"])
    page.goto(f"{site.url}#session=nobody")
    expect(page.locator("#timeline")).to_contain_text("No such session")


def test_what_agents_wrote_is_text_even_in_a_narrow_window(page, site):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(site.url)
    page.fill("#search", "<IMG")
    expect(page.locator("#found .name")).to_have_text(MARKUP)
    for card in ("stuck", "agents", "tools", "dead"):
        expect(page.locator(f"#{card}")).to_contain_text(MARKUP)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    name = page.locator("#stuck [href='#session=unconfirmed'] .name")
    assert name.evaluate("name => name.scrollWidth <= name.clientWidth"), "it is cut short"
    page.click("#found a")
    expect(page.locator(".step .result").first).to_contain_text(MARKUP)
    assert page.locator("img").count() == 1  # the logo


def test_search_stop_pardon_and_pause(page, stack):
    connection, site = stack
    page.goto(site.url)
    page.fill("#search", "health")
    page.click("#found a")
    confirm(page, "#stop", "too dear")
    expect(page.locator(".facts .pill")).to_have_text("Stopped")
    confirm(page, "#pardon")
    expect(page.locator(".facts .pill")).to_have_text("Running")
    made = [(d.action, d.reason) for d in decisions(connection) if d.session_id == "healthy"]
    assert made == [("stop", "Stopped by an operator: too dear"), ("continue", "Pardoned")]

    page.click("#close")
    confirm(page, "#enforcement")
    expect(page.locator("#banners")).to_contain_text("Enforcement is paused")
    confirm(page, "#enforcement")
    expect(page.locator("#banners")).to_be_empty()


def test_locked_then_empty_then_disconnected_then_back(page, connection, spawn):
    site = Site(TOKEN)
    fleet = spawn("fleet", "--port", site.port, env={"LOOPWARDEN_TOKEN": TOKEN})
    site.get("overview")
    for path, body in [("api/overview", None), ("api/stop", {"session_id": "s"})]:
        assert site.request(path, body, {"Authorization": "Bearer wrong"})[0] == 401

    page.goto(site.url)
    page.fill("#ask-input", "wrong")
    page.click("#ask-confirm")
    expect(page.locator("#ask-text")).to_have_text("That token was refused.")
    page.fill("#ask-input", TOKEN)
    page.click("#ask-confirm")
    expect(page.locator("#welcome")).to_contain_text(f"--prefix {connection.prefix}")

    send(connection, looping("unjudged"))
    expect(page.locator("#lag-note")).to_have_text("5 events behind")

    assert fleet.stop(signal.SIGINT) == 0
    expect(page.locator("#link")).to_have_text("Disconnected")
    expect(page.locator("body")).to_have_class(re.compile("stale"))
    spawn("fleet", "--port", site.port, env={"LOOPWARDEN_TOKEN": TOKEN})
    expect(page.locator("#link")).to_have_text("Live")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "other.example"}, 403),
        ({"Content-Type": "text/plain"}, 415),
    ],
)
def test_another_site_cannot_act(stack, headers, status):
    connection, site = stack
    assert site.request("api/stop", {"session_id": "target"}, headers)[0] == status
    assert b"target" not in {r.key for r in records(connection, connection.topics.events)}


@pytest.mark.parametrize(
    ("path", "body", "status", "complaint"),
    [
        ("api/overview?span=7", None, 400, "one of 300, 900, 3600"),
        ("api/stop", b"{", 400, "not valid"),
        ("api/stop", {"session_id": ""}, 400, "session_id"),
        ("api/stop", b" " * 2**21, 413, "size"),
        ("api/enforcement", {"paused": "yes"}, 400, "paused"),
        ("static/nothing.js", None, 404, "Not Found"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_is_told_why(site, path, body, status, complaint):
    found, answer = site.request(path, body)
    assert found == status
    assert complaint in answer["error"]


def test_a_stop_that_outlasts_its_run_says_so_and_can_be_pardoned(stack, page):
    connection, site = stack
    ended = SessionEnd(session_id="barred", outcome="stopped")
    send(connection, [Stop(session_id="barred"), ended])
    eventually(lambda: site.state("barred") == "stopped")
    page.goto(f"{site.url}#session=barred")
    expect(page.locator("#session-facts")).to_contain_text("Its later runs are stopped too")
    expect(page.locator("#stop")).to_be_disabled()
    confirm(page, "#pardon")
    expect(page.locator("#session-facts")).not_to_contain_text("later runs")


def test_model_turns_budgets_and_spend_that_goes_unseen(page, broker, tmp_path):
    policy = '[budgets.tenants]\nlabel = "tenant"\nmax_cost_usd = 1\nper = "day"\n'
    with running(broker, tmp_path, policy=policy) as (connection, site):
        paid = turn("talker", 1.5, id="turn-1", text=MARKUP, labels={"tenant": MARKUP})
        send(connection, [paid, paid, turn("talker", text=MARKUP, model=MARKUP)])
        page.goto(site.url)
        expect(page.locator("#calls-note")).to_have_text("calls, 0% failed; 2 turns")
        figures = [page.inner_text(f"#{n}") for n in ("calls", "cost", "cost-note", "live")]
        assert figures == ["0", "$1.50", "200 tokens", "1"]
        expect(page.locator("#budgets .bars")).to_have_text(f"{MARKUP}$1.50 of $1.00")
        expect(page.locator("#banners")).to_contain_text(f"Sessions of tenant {MARKUP} are stopped")
        expect(page.locator("#gaps")).to_contain_text(f"Model {MARKUP} has no price")
        page.set_viewport_size({"width": 360, "height": 740})
        assert page.evaluate("document.documentElement.scrollWidth") == 360

        page.goto(f"{site.url}#session=talker")
        expect(page.locator(".step").first).to_contain_text("Model m1 · 100 tokens · $1.50")
        expect(page.locator(".step").last).to_contain_text("no price")
        expect(page.locator(".step").last).to_contain_text("same reply ×2")
        expect(page.locator(".step .result").first).to_have_text(f"“{MARKUP}”")
        assert page.locator("img").count() == 1  # the logo

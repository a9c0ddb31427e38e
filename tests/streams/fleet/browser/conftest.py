"""Headless Chromium, and for each test file two workers and a fleet app on real Kafka."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.fleet import running
from tests.support.kafka import eventually, send

POLICY = """
[agents.trial]
shadow = true

[agents.thrifty.bounds]
max_cost_usd = 1.0

[budgets.teams]
label = "team"
max_cost_usd = 1
per = "day"
"""


@pytest.fixture(scope="module")
def prepare():
    """What to do with the connection before the processes start. A test file may override it."""


@pytest.fixture(scope="module")
def stack(browser, broker, tmp_path_factory, prepare):
    folder = tmp_path_factory.mktemp("fleet")
    with running(broker, folder, policy=POLICY, workers=2, prepare=prepare) as started:
        yield started


@pytest.fixture
def connection(stack):
    return stack[0]


@pytest.fixture
def site(stack):
    return stack[1]


@pytest.fixture(scope="module")
def publish(stack):
    """Sends events, and returns once the fleet app knows of every call among them."""
    connection, site = stack

    def calls():
        return site.get("overview", span=3600)["total"]["calls"]

    def publish(*events):
        expected = calls() + sum(hasattr(event, "output") for event in events)
        send(connection, events)
        eventually(lambda: calls() >= expected)

    return publish


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("there is no `chromium` to show the dashboard in")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """It must throw no error, keep to its security policy, and ask only this machine."""
    page = browser.new_page(viewport={"width": 1280, "height": 800}, timezone_id="UTC")
    errors, asked = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
    page.on("request", lambda request: asked.append(request.url))
    yield page
    page.close()
    assert not errors
    assert all(url.startswith("http://127.0.0.1:") for url in asked)

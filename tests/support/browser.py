"""Steps that tests of the dashboard take in a browser."""

import re

from loopwarden.client.kafka import producer
from tests.support.kafka import run

MARKUP = '<img src=x onerror="document.title=1"> & #?/ é'
PHONE = {"width": 360, "height": 740}
DATED = re.compile(r"\d{1,2} [A-Z][a-z]{2,3}, \d\d:\d\d")


def confirm(page, button, reason=None):
    page.click(button)
    if reason:
        page.fill("#ask-input", reason)
    page.click("#ask-confirm")


def row(page, card, name):
    """The row of a list that has exactly this name."""
    return page.locator(f"#{card} .entry").filter(has=page.locator(f".name:text-is('{name}')"))


def names(page, card):
    return page.locator(f"#{card} .name").all_inner_texts()


def term(page, name):
    """The value of a term in the open drawer."""
    return page.locator(f"#drawer dt:text-is('{name}'):visible + dd")


def redrawn(page, route):
    """Wait until the page has drawn an answer of /api/ROUTE that it asks for from now on."""
    for _ in range(2):  # it asks again only when it has drawn the last answer
        page.wait_for_event("request", lambda request: f"/api/{route}?" in request.url)


def fits_its_window(page):
    return page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]


def send_raw(connection, value, key=None):
    """Write bytes to the events topic as they are."""

    async def write():
        async with producer(connection) as kafka:
            await kafka.send_and_wait(connection.topics.events, value, key)

    run(write())

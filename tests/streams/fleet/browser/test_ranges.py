"""Ranges of up to a month, on an events topic that keeps the times which the test gives."""

import re
import time

import pytest
from aiokafka.admin import NewTopic
from playwright.sync_api import expect

from loopwarden.client.kafka import admin, producer
from loopwarden.schemas import encode
from tests.support.fleet import step
from tests.support.kafka import looping, run

DAY = 86_400
AGES = {"30 days": 20 * DAY, "1 week": 3 * DAY, "1 day": 5 * 3600, "1 hour": 40 * 60}
FIGURE_AND_COLUMNS = """() => [
    document.querySelector("#cost").textContent,
    ...[...document.querySelectorAll("#spend-chart .column")].map(column => column.title),
]"""


async def write(connection, dated_events):
    async with producer(connection) as kafka:
        for at, event in dated_events:
            record = connection.topics.events, encode(event), event.session_id.encode()
            await kafka.send_and_wait(*record, timestamp_ms=int(1000 * at))


@pytest.fixture(scope="module")
def prepare():
    """Each range has one session more than the next shorter, which cost $100 and was stopped."""

    async def fill(connection):
        config = {"message.timestamp.type": "CreateTime", "retention.ms": "-1"}
        async with admin(connection) as client:
            await client.create_topics([NewTopic(connection.topics.events, 8, 1, None, config)])
        now = time.time()
        for name, age in AGES.items():
            calls = looping(name, agent=f"agent of {name}", cost_usd=20)
            await write(connection, enumerate(calls, int(now - age)))

    return lambda connection: run(fill(connection))


def spend(page):
    """The figure, and the sum of the chart's columns, at one moment."""
    texts = page.evaluate(FIGURE_AND_COLUMNS)
    figure, *columns = (float(re.sub(r".*\$|,", "", text)) for text in texts)
    return figure, round(sum(columns), 2)


def check_every_range(page, site):
    page.goto(f"{site.url}#view=spend")
    for sessions, label in enumerate(reversed(AGES), 1):
        page.locator("#spans").get_by_text(label).click()
        expect(page.locator("#spans [aria-current]")).to_have_text(label)
        expect(page.locator("#kill-count")).to_have_text(str(sessions))
        expect(page.locator("#agents tr", has_text="agent of")).to_have_count(sessions)
        assert spend(page) == (100 * sessions, 100 * sessions)


def test_each_range_has_its_own_figures_chart_and_tables_also_after_a_restart(page, site):
    stops = page.locator("#queue .name")
    page.goto(f"{site.url}#view=review")
    expect(stops).to_have_text([*reversed(AGES)])
    page.select_option("[name=span]", label="1 day")
    expect(stops).to_have_text(["1 hour", "1 day"])
    check_every_range(page, site)
    site.restart()
    check_every_range(page, site)
    expect(page.locator("#range-note")).to_contain_text("History begins")
    page.go_back()
    expect(page.locator("#cost")).to_have_text("$300.00")


def test_figure_and_chart_agree_as_a_cost_ages_out(page, site, connection):
    page.goto(f"{site.url}#view=spend&span=300")
    expect(page.locator("#cost")).to_have_text("$0.00")
    now = time.time()
    old, new = step("ageing", 0, cost_usd=12.30), step("ageing", 1, cost_usd=4.57)
    run(write(connection, [(now - 285, old), (now, new)]))
    for figure in (16.87, 4.57):  # it leaves the range with the whole of its minute
        expect(page.locator("#cost")).to_have_text(f"${figure}", timeout=120_000)
        shown, columns = spend(page)
        assert shown == columns
    expect(page.locator("#agents tbody")).to_contain_text("coder$4.57")

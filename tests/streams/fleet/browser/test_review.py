"""The review queue: filters, pages, verdicts, suggestions, and what the stops saved."""

import tomllib

import pytest
from playwright.sync_api import expect

from loopwarden.schemas import Policy, Review, SessionEnd, decode_event
from tests.support.browser import PHONE, fits_its_window, names, row, term
from tests.support.fleet import step
from tests.support.kafka import looping, records


@pytest.fixture(scope="module", autouse=True)
def stops(publish):
    publish(
        *(event for n in range(55) for event in looping(f"routine-{n}", agent="clerk")),
        *looping("poller", agent="deployer", tool="rollout", output="3 of 5 pods"),
        *looping("poller-2", agent="deployer", tool="rollout", output="3 of 5 pods"),
        *looping("dry-run", 9, agent="trial", cost_usd=0.5),
        *looping("defiant", 7, agent="rogue", cost_usd=0.25),
        step("dear", 0, agent="thrifty", cost_usd=9),
        SessionEnd(session_id="dear", outcome="stopped"),
    )


@pytest.fixture
def queue(page, site):
    page.goto(f"{site.url}#view=review")
    page.select_option("[name=review]", "any")
    expect(page.locator("#queue .range")).to_have_text("1–50 of 60")
    return page.locator("#queue")


def reviews(connection):
    events = (decode_event(r.value) for r in records(connection, connection.topics.events))
    return [(e.session_id, e.verdict, e.reason) for e in events if isinstance(e, Review)]


def test_the_queue_is_paged_and_sorted(page, queue):
    first_page = names(page, "queue")
    queue.get_by_label("Next page").click()
    expect(queue.locator(".range")).to_have_text("51–60 of 60")
    assert len({*first_page, *names(page, "queue")}) == 60
    queue.get_by_label("Order").select_option("cost_usd")
    expect(queue.locator(".name").first).to_have_text("dear")


@pytest.mark.parametrize(
    ("name", "label", "found"),
    [
        ("mode", "Shadow", "dry-run"),
        ("strategy", "Cost budget", "dear"),
        ("kill", "Still calling", "defiant"),
    ],
)
def test_the_queue_is_filtered(page, queue, name, label, found):
    queue.get_by_label("Next page").click()
    page.select_option(f"[name={name}]", label=label)
    expect(queue.locator(".name")).to_have_text([found])
    page.fill("[name=q]", "nobody")
    expect(queue).to_contain_text("No stop matches")


def test_verdicts_are_events_in_the_log_and_outlast_a_restart(page, site, connection, queue):
    page.fill("[name=q]", "clerk")
    page.select_option("[name=review]", "none")
    expect(queue.locator(".range")).to_have_text("1–50 of 55")
    first, second = names(page, "queue")[:2]
    row(page, "queue", first).press("Enter")
    expect(page.locator("#evidence .step")).to_have_count(5)
    page.fill("#review-reason", "a true loop")
    page.press("#right", "Enter")
    expect(term(page, "Verdict")).to_contain_text("a true loop")
    page.press("#next", "Enter")
    expect(page.locator("#drawer-title")).to_have_text(f"Stop of {second}")
    page.click("#right")
    expect(queue.locator(".range")).to_have_text("1–50 of 53")
    assert {(first, "right", "a true loop"), (second, "right", None)} <= set(reviews(connection))
    assert site.state(first) == "stop"

    site.restart()
    page.goto(f"{site.url}#view=review")
    page.select_option("[name=review]", "right")
    expect(queue.locator(".name")).to_have_text([first, second])
    row(page, "queue", first).click()
    expect(term(page, "Verdict")).to_contain_text("a true loop")
    expect(page.locator("#evidence .step").last).to_contain_text("same call ×5")


def test_a_wrong_stop_gets_a_change_to_the_policy_with_its_side_effects(page, site, connection):
    page.set_viewport_size(PHONE)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(f"{site.url}#session=poller")
    page.get_by_role("link", name="Review the stop").click()
    page.click("#wrong")
    change = page.locator(".change").first
    expect(change).to_contain_text("It would also have altered 1 other run")
    expect(change.get_by_role("link")).to_have_text("poller-2")
    assert ("poller", "wrong", None) in reviews(connection)
    assert fits_its_window(page)

    change.get_by_role("button", name="Copy").click()
    expect(page.locator("#toast")).to_have_text("Copied")
    toml = page.evaluate("navigator.clipboard.readText()")
    assert "deployer" in toml
    assert Policy(tomllib.loads(toml)).hash != Policy().hash

    page.click("#right")
    expect(term(page, "Verdict")).to_contain_text("Right")
    expect(page.locator("#suggestion")).to_be_empty()


def test_savings_keep_what_was_measured_apart_from_the_estimate(page, site):
    page.goto(f"{site.url}#view=spend")
    figures = page.locator(".savings > div")
    expect(figures.filter(has_text="after shadow stops")).to_contain_text("Measured$2.00")
    expect(figures.filter(has_text="after ignored stops")).to_contain_text("Measured$0.50")
    assumption = site.get("savings", span=3600)["estimate"]["assumption"]
    expect(figures.filter(has_text="Estimate").first).to_contain_text(assumption)

"""Long and busy lists: paging, sorting, rows that stay put, and what outlasts a restart."""

import re

import pytest
from playwright.sync_api import expect

from loopwarden.schemas import SessionEnd
from tests.support.browser import names, redrawn, row
from tests.support.fleet import failure, step
from tests.support.kafka import decisions, eventually, looping, send


def ended(name, outcome="stopped"):
    return SessionEnd(session_id=name, outcome=outcome)


def test_over_50_agents_are_counted_sorted_and_paged(page, site, publish):
    busy = [step(f"w{n}", i, agent=f"a{n:02}", cost_usd=0.4) for n in range(65) for i in range(2)]
    publish(*busy, step("w-dear", 0, agent="spendthrift", cost_usd=500))
    page.goto(f"{site.url}#view=spend")
    agents, first = page.locator("#agents"), page.locator("#agents tbody tr").first
    expect(first).to_contain_text("spendthrift$500.00")
    count = site.get("totals", by="agent", span=3600)["count"]
    assert count >= 66
    expect(agents.locator(".range")).to_have_text(f"1–50 of {count}")
    agents.get_by_label("Order").select_option("name")
    expect(agents.locator("tbody")).not_to_contain_text("spendthrift")
    agents.get_by_label("Next page").click()
    expect(agents.locator(".range")).to_have_text(f"51–{count} of {count}")
    expect(agents.locator("tbody")).to_contain_text("spendthrift")
    expect(agents.get_by_label("Next page")).to_be_disabled()


def test_over_50_matches_are_counted_sorted_and_paged(page, site, publish):
    publish(*(step(f"match-{n:02}", 0, cost_usd=n / 100) for n in range(60)))
    page.goto(f"{site.url}#q=match-")
    found = page.locator("#found")
    expect(page.locator("#search")).to_have_value("match-")
    expect(found.locator(".range")).to_have_text("1–50 of 60")
    found.get_by_label("Order").select_option("cost_usd")
    found.get_by_label("Next page").click()
    expect(found.locator(".name")).to_have_text([f"match-{n:02}" for n in range(9, -1, -1)])
    page.fill("#search", "match-5")
    expect(found.locator(".range")).to_have_text("10 in all")


def test_a_search_result_stays_put_while_sessions_are_active(page, site, publish):
    publish(*(step(f"active-{n}", 0) for n in range(6)))
    page.goto(f"{site.url}#q=active-")
    page.locator("#found").get_by_label("Order").select_option("last_at")
    redrawn(page, "search")
    order = names(page, "found")
    row(page, "found", order[2]).hover()
    publish(step(order[-1], 1), step("active-new", 0))
    expect(row(page, "found", order[-1])).to_contain_text("2 calls")
    expect(page.locator("#found .name")).to_have_text([*order, "active-new"])
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("#drawer-title")).to_have_text(order[2])


@pytest.mark.parametrize("way", ["hover", "focus"])
@pytest.mark.parametrize(
    ("view", "card"), [("now", "stuck"), ("now", "kills"), ("review", "queue")]
)
def test_a_row_stays_under_the_pointer_or_the_focus(page, site, publish, view, card, way):
    old, new = f"{card}-{way}-old", f"{card}-{way}-new"
    publish(*looping(old))
    page.goto(f"{site.url}#view={view}")
    chosen = row(page, card, old)
    getattr(chosen, way)()
    place = chosen.bounding_box()
    publish(ended(old), *looping(new, 7))
    expect(row(page, card, new)).to_be_attached()
    assert chosen.bounding_box() == pytest.approx(place, abs=0.5)
    assert names(page, card).index(old) < names(page, card).index(new)

    page.locator("h1").click()
    expect(page.locator(f"#{card} .name").first).to_have_text(new)
    publish(ended(new))


def test_an_outage_ends_when_its_sessions_have_and_others_succeed(page, site, connection, publish):
    failing = [f"payer-{n}" for n in range(60)]
    publish(*looping("bystander", 3), failure(failing[0], "charge_card", "502 Bad Gateway"))
    page.goto(site.url)
    row(page, "stuck", "bystander").hover()
    place = row(page, "stuck", "bystander").bounding_box()
    publish(*(failure(name, "charge_card", "502 Bad Gateway") for name in failing))
    expect(page.locator("#banners")).to_contain_text("Shared outage: charge_card 60 sessions fail")
    assert row(page, "stuck", "bystander").bounding_box() == pytest.approx(place, abs=0.5)

    first_failure = site.get("session", id=failing[0])["session"]["first_at"]
    [outage] = site.get("overview")["holds"]["outages"]
    assert outage["since"] == pytest.approx(first_failure, abs=0.01)
    send(connection, [ended(name, "failure") for name in [*failing, "bystander"]])
    expect(page.locator("#banners")).not_to_contain_text("60 sessions failing")
    publish(*(step(f"fresh-{n}", n, tool="charge_card") for n in range(20)))
    expect(page.locator("#banners")).not_to_contain_text("Shared outage")
    began, over = eventually(
        lambda: len(found := [d for d in decisions(connection) if d.scope == "fleet"]) > 1 and found
    )
    assert (began.action, over.action) == ("escalate", "continue")
    assert over.ts - first_failure < 60, "it ended only because the failures had aged"


def test_unconfirmed_kills_stay_on_top_of_700_others_through_a_restart(page, site, publish):
    before = site.get("kills")["count"]
    publish(*(e for n in range(700) for e in [*looping(f"done-{n}"), ended(f"done-{n}")]))
    left = {"left-0", "left-1", "left-2"}
    publish(*(event for name in left for event in looping(name)))
    publish(*looping("latest"), ended("latest"))
    page.goto(site.url)
    kills = page.locator("#kills")
    expect(kills.locator(".range")).to_have_text(f"1–50 of {before + 704}")

    site.restart()
    page.reload()
    expect(kills.locator(".range")).to_have_text(f"1–50 of {before + 704}")
    assert set(names(page, "kills")[:3]) == left
    assert kills.locator(".pill").all_inner_texts()[:4] == [*["Not confirmed"] * 3, "Confirmed"]
    kills.get_by_label("Order").select_option("at")
    expect(kills.locator(".name").first).to_have_text("latest")
    kills.get_by_label("Next page").click()
    expect(kills.locator(".range")).to_have_text(re.compile("^51–100 of"))

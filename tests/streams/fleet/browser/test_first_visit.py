"""A fleet app with a token and no sessions yet, which goes away and comes back."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from uuid import uuid4

import pytest
from playwright.sync_api import expect

from loopwarden.client.connection import Connection
from tests.support.fleet import Site
from tests.support.processes import environment

TOKEN = "open-sesame"


@pytest.fixture
def connection(broker):
    """Topics with no workers on them yet."""
    return Connection(broker=broker, prefix=f"first-{uuid4().hex[:12]}")


def test_locked_then_welcomed_then_disconnected_then_back(page, connection, spawn):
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

    command = page.locator("#welcome pre")
    expect(command).to_contain_text(f"--broker {connection.broker}")
    expect(command).to_contain_text(f"--prefix {connection.prefix}")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(command.inner_text(), shell=True, check=True, env=environment() | {"PATH": path})
    page.get_by_role("link", name="Health").click()
    expect(page.locator("#lag-note")).to_have_text("1 event behind")
    spawn("worker")
    page.go_back()
    expect(page.locator("#live")).to_have_text("1")
    expect(page.locator("#welcome")).to_be_hidden()

    assert fleet.stop(signal.SIGINT) == 0
    expect(page.locator("#link")).to_have_text("Disconnected")
    expect(page.locator("body")).to_have_class(re.compile("stale"))
    spawn("fleet", "--port", site.port, env={"LOOPWARDEN_TOKEN": TOKEN})
    expect(page.locator("#link")).to_have_text("Live")

    page.evaluate("sessionStorage.clear()")
    page.goto("about:blank")
    page.goto(f"{site.url}#token={TOKEN}&view=health")
    expect(page.locator("#link")).to_have_text("Live")
    expect(page).to_have_url(f"{site.url}#view=health")

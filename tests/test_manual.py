"""The manual's links lead somewhere, and the examples that no other test runs are true."""

import re

import pytest

from loopwarden.cli.main import COMMANDS
from loopwarden.schemas import decode_decision, decode_event
from tests.support.data import ROOT
from tests.support.docs import code_blocks, run_python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*sorted(ROOT.glob("C*.md")), *PAGES], ids=lambda page: page.name)
def test_links(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    assert [p.name for p in PAGES[1:] if f"(docs/{p.name})" not in PAGES[0].read_text()] == []


def test_every_command_is_in_the_help_and_in_the_manual(cli):
    manual, shown = "".join(page.read_text() for page in PAGES), cli("--help").stdout
    for name in (name for names in COMMANDS.values() for name in names):
        assert f"  {name} " in shown
        assert f"loopwarden {name}" in manual


def test_the_protocols_examples():
    event, decision = (code.encode() for code in code_blocks("docs/protocol.md", "json"))
    assert decode_event(event).session_id == decode_decision(decision).session_id
    run_python(*code_blocks("docs/protocol.md", "python"))

"""docs/api.md lists the whole public Python API."""

import re

import pytest

from tests.released import surface
from tests.support.data import ROOT

EXPORTED = surface.exported()


@pytest.mark.parametrize("module", EXPORTED)
def test_the_page_lists_exactly_what_a_module_exports(module):
    page = (ROOT / "docs" / "api.md").read_text()
    cells = re.findall(rf"^\| `{re.escape(module)}` \|(.*?)\|", page, re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", "".join(cells))) == set(EXPORTED[module])

"""The examples of docs/bounded-loops.md."""

import re

from loopwarden.detectors import Warden
from loopwarden.schemas import decode_event
from tests.support.docs import code_blocks, run_python
from tests.support.shell import run_shell

PAGE = "docs/bounded-loops.md"


def test_the_commands(tmp_path):
    draft, review = (run_shell(code, tmp_path).splitlines() for code in code_blocks(PAGE, "sh"))
    assert (draft[0], len(draft)) == ('{"score": 0.5, "cost_usd": 0.02}', 5)
    assert review == ['APPROVED {"score": 1.0, "cost_usd": 0.02}']


def test_the_function(tmp_path):
    [code] = code_blocks(PAGE, "python")
    assert run_python(code, cwd=tmp_path).splitlines() == re.findall(r"  # (.*)", code)


def test_the_events():
    [events], warden = code_blocks(PAGE, "json"), Warden()
    decisions = [
        d for line in events.encode().splitlines() for d in warden.judge(decode_event(line))
    ]
    assert [(d.action, d.strategy) for d in decisions] == [
        ("stop", "bound_iterations"),
        ("continue", "bound_iterations"),
        ("stop", "contract_met"),
    ]

from loopwarden.history.catalog import Catalog, Rate
from loopwarden.history.outcomes import Label
from loopwarden.history.playbook import playbook
from loopwarden.history.readers import Reading
from loopwarden.history.runs import RunFinder
from loopwarden.schemas import SessionEnd
from tests.support.data import DATA, needs
from tests.support.patterns import call, edit, events, look, sh

MONDAY, WEEK = 1_767_571_200, 7 * 86_400  # of the second week of 2026
PASSED, FAILED = sh("pytest", "3 passed"), sh("pytest", "1 failed")
SHRINKING = [edit(size=size) for size in (900, 300, 40)]
RESET = sh("git reset --hard")


def results(pattern, calls):
    return [e.success for e in Catalog().entries(events(calls)) if e.pattern == pattern]


def read(*sessions, labels=None):
    catalog = Catalog(RunFinder(labels))
    list(catalog.entries(event for session in sessions for event in session))
    return catalog


def test_a_refine_is_judged_by_the_next_check():
    assert results("refine", [*SHRINKING, *look(5), PASSED, FAILED]) == [True]
    assert results("refine", [*SHRINKING, FAILED, PASSED]) == [False]
    assert results("refine", [*SHRINKING, *look(10), PASSED]) == [None]
    assert results("refine", [*SHRINKING, RESET, PASSED]) == [None]
    assert results("refine", SHRINKING) == [None]


def test_a_branch_is_judged_by_the_next_check():
    assert results("branch", [edit(), RESET, edit(), FAILED, RESET, edit(), PASSED]) == [
        False,
        True,
    ]


def test_a_chain_may_start_deep_in_an_output():
    listing = "\n".join(f"file_{number}.py" for number in range(200))
    assert results("chain", [sh("ls", listing), sh("cat file_100.py")]) == [True]


def test_interleaved_sessions_and_events_sent_twice_change_nothing():
    one, other = events([edit(), PASSED], "one"), events([sh("ls"), FAILED], "other")
    mixed = [one[0], other[0], other[1], one[1], one[0], one[1]]
    assert list(Catalog().entries(mixed)) == list(Catalog().entries(one))


def test_nothing_carries_over_a_session_end():
    change, check = events([edit(), PASSED])
    assert list(Catalog().entries([change, SessionEnd(session_id="s"), check])) == []


def test_sessions_that_wait_on_disk_keep_their_state():
    sessions = [events([*SHRINKING, PASSED], f"s{number}") for number in range(2600)]
    catalog = read(*zip(*sessions, strict=True))
    assert catalog.patterns["refine"].instances == Rate(successes=2600)
    assert catalog.runs.total == 2600


def test_a_label_overrules_a_session_end():
    ended = [
        [*events([edit(), PASSED], name), SessionEnd(session_id=name, outcome="success")]
        for name in "ab"
    ]
    catalog = read(*ended, events(look(), "c"), labels={"b": Label("b", "failure")})
    assert (catalog.patterns["verify"].runs, catalog.runs) == (Rate(1, 1), Rate(1, 1, 1))


def test_the_playbook_has_rates_examples_and_the_mix_by_week_and_agent():
    text = playbook(
        read(
            events([edit(), PASSED] * 3, "a", agent="coder", ts=MONDAY),
            events([edit(), FAILED, *look(2)], "b", agent="fixer", ts=MONDAY + WEEK),
            events(look(), "c"),
        )
    )
    assert "| verify | 4 | 75% of 4 | 0 | 2 | – |" in text
    assert "| `2026-W02` | 6 | 0 | 3 (50.0) |" in text
    assert "| `2026-W03` | 4 | 0 | 1 (25.0) |" in text
    assert "| no timestamp | 1 | 0 | 0 |" in text
    assert "| `fixer` | 4 | 0 | 1 (25.0) |" in text
    assert "Failed in `b`:\n\n- #0 `edit app.py" in text
    assert "too few to rely on" in text and "None found." in text


def test_what_an_agent_wrote_stays_text_and_keeps_no_secret():
    command = "psql postgres://app:hunter2@db/shop `<img src=x>`\n# Title \x1b[31m"
    session = events([*look(3), call("vent", command)], "`<b>`", agent="a|b")
    (entry,), text = Catalog().entries(session), playbook(read(session))
    assert entry.calls == (
        "vent psql postgres://app:[redacted]@db/shop `<img src=x>` # Title [31m",
    )
    assert f"- #3 `` {entry.calls[0]} ``" in text
    assert "in `` `<b>` ``:" in text and "| `a\\|b` |" in text


@needs("corpus")
def test_on_recorded_runs_the_rates_are_measured():
    catalog = read(Reading([DATA / "corpus" / "swe-gemini3.events.jsonl.gz"]))
    for pattern in ("retry", "verify", "refine", "chain", "branch"):
        rate = catalog.patterns[pattern].instances
        assert rate.successes and rate.failures, pattern

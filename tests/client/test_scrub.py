import hashlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopwarden.client.scrub import Scrubber
from loopwarden.detectors import Warden
from loopwarden.schemas import (
    Checkpoint,
    LoopwardenError,
    Pardon,
    ToolCall,
    decode_event,
    encode,
)
from tests.support.data import DATA, needs

LOG = "".join(f"compiling module {n} of the service\n" for n in range(3000))
ROWS = [{"row": n, "state": "open"} for n in range(3000)]
SCRUBBERS = pytest.mark.parametrize(
    "scrubber", [Scrubber(), Scrubber(private=True)], ids=["default", "private"]
)


def call(args=None, output=None, **fields):
    return ToolCall(session_id="s", tool="bash", args=args, output=output, **fields)


def actions(scrubber, calls):
    warden = Warden()
    return [d.action for each in calls for d in warden.judge(scrubber.event(each))]


def stamp(n):
    return f"checked at 2026-01-01T09:15:{n:02}Z in {7**n / 100}s\n"


@SCRUBBERS
@pytest.mark.parametrize(
    "output",
    [
        lambda n: "no change",
        lambda n: LOG,
        lambda n: "no change, " + stamp(n),
        lambda n: stamp(n) + LOG,
        lambda n: LOG + stamp(n) + LOG,
        lambda n: LOG + stamp(n),
        lambda n: [*ROWS, {"at": f"2026-01-01T09:15:{n:02}Z"}, *ROWS],
    ],
    ids=["short", "long", "noisy", "noisy head", "noisy middle", "noisy tail", "noisy JSON"],
)
def test_a_loop_is_still_stopped(scrubber, output):
    assert "stop" in actions(scrubber, [call("make", output(n)) for n in range(10)])


@SCRUBBERS
@pytest.mark.parametrize(
    "make",
    [
        lambda n: call("make", f"{LOG}{n} of 12 built\n{LOG}"),
        lambda n: call(
            "ls", [*ROWS, *({"row": i, "state": str(i == n)} for i in range(12)), *ROWS]
        ),
        lambda n: call({"text": f"{LOG}{n}{LOG}"}, "ok"),
        lambda n: call({"password": f"guess-{n}"}, "ok"),
        lambda n: call(f"vault put API_KEY={hashlib.md5(bytes(n)).hexdigest()}", "ok"),
        lambda n: call("[REDACTED]", "[REDACTED]"),
        lambda n: call({"password": "__REDACTED__"}),
        lambda n: call(),
    ],
    ids=["output", "rows", "arguments", "field", "text", "redacted", "all redacted", "none"],
)
def test_what_differs_or_is_unknown_does_not_come_to_match(scrubber, make):
    assert actions(scrubber, map(make, range(12))) == []


@SCRUBBERS
@pytest.mark.parametrize("command", ["ls", LOG], ids=["short", "long"])
def test_a_fresh_comment_does_not_hide_a_loop(scrubber, command):
    calls = [call({"command": command, "thought": f"idea {n}"}, "a.py") for n in range(6)]
    assert "stop" in actions(scrubber, calls)


def test_private_sends_no_content():
    private = Scrubber(private=True)
    events = [
        call({"patient": "diabetes"}, "diabetes " * 50, state=["diabetes"]),
        Checkpoint(session_id="s", input="diabetes", output={"diabetes": 1}, metrics={"score": 1}),
    ]
    assert not any(b"diabetes" in encode(private.event(event)) for event in events)
    assert private.event(events[1]).metrics == {"score": 1}


def test_digests_depend_on_the_key(monkeypatch):
    secret = {"password": "hunter2"}
    monkeypatch.setenv("LOOPWARDEN_SCRUB_KEY", "one")
    assert Scrubber().value(secret) == Scrubber(key="one").value(secret)
    assert Scrubber().value(secret) != Scrubber(key="two").value(secret)


def test_every_free_text_is_redacted_and_the_original_left_alone():
    text = "TOKEN=hunter2"
    original = call([text], {text: 1}, state=text, labels={"note": text})
    for event in (original, Pardon(session_id="s", reason=text)):
        assert b"hunter2" not in encode(Scrubber().event(event))
    assert original.args == [text]


def test_a_secret_is_not_cut_in_two():
    key = "-----BEGIN PRIVATE" + " KEY-----\n" + "c2VjcmV0\n" * 400 + "-----END PRIVATE KEY-----"
    assert "c2VjcmV0" not in Scrubber().value(LOG + key)


def test_patterns_of_ones_own_and_no_redaction():
    assert "4711" not in Scrubber(patterns=[r"ACME-\d+"]).value("badge ACME-4711")
    assert Scrubber(redact=False).value("TOKEN=hunter2") == "TOKEN=hunter2"


def test_a_contract_still_sees_a_large_checkpoint():
    assert Scrubber().event(Checkpoint(session_id="s", output=ROWS)).output == ROWS


@pytest.mark.parametrize(
    ("options", "message"), [({"max_bytes": 10}, "at least 1024"), ({"patterns": ["("]}, r"'\('")]
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(LoopwardenError, match=message):
        Scrubber(**options)


WORDS = st.sampled_from(["token", "=", ": ", '"', "\n", ",", "é🙂", "hunter2", "x" * 700, "İ"])
TEXT = st.lists(WORDS, max_size=20).map("".join)
JSON = st.recursive(
    st.none() | st.integers(0, 9) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(JSON)
def test_any_value_gives_a_valid_event_of_bounded_size(value):
    raw = encode(Scrubber(max_bytes=1024).event(call(value, value)))
    assert decode_event(raw).tool == "bash"
    assert len(raw) < 4096


@needs("cases")
def test_the_default_scrubbing_changes_no_decision():
    for path in sorted(set((DATA / "cases").glob("*.jsonl")) - {DATA / "cases/expected.jsonl"}):
        events = list(map(decode_event, path.read_bytes().splitlines()))
        assert actions(Scrubber(), events) == actions(Scrubber(redact=False), events), path.name

"""The vectors that the TypeScript client passes too. The subscriber's are in test_subscriber."""

import json
import re

import pytest

from loopwarden.client.scrub import Scrubber
from loopwarden.schemas import InvalidDecision, InvalidEvent, decode_decision, event_from
from tests.support.vectors import each_case, vectors


@each_case("events")
def test_event(case):
    if case["valid"]:
        assert event_from(case["event"]).session_id == case["event"]["session_id"]
    else:
        with pytest.raises(InvalidEvent, match=rf"\b{case['field']}`"):
            event_from(case["event"])


@each_case("decisions")
def test_decision(case):
    raw = json.dumps(case["decision"]).encode()
    if case["valid"]:
        decision = decode_decision(raw)
        assert (decision.halts, decision.is_kill) == (case["halts"], case["is_kill"])
    else:
        with pytest.raises(InvalidDecision):
            decode_decision(raw)


@each_case("redaction")
def test_redaction(case):
    def scrubbed(secret, within=lambda value: value):
        value = json.loads(json.dumps(case["value"]).replace("$SECRET", json.dumps(secret)[1:-1]))
        return json.dumps(Scrubber().value(within(value)))

    if case["secret"] is None:
        assert Scrubber().value(case["value"]) == case["value"]
        return
    secret = "".join(case["secret"])
    text = scrubbed(secret)
    assert json.dumps(max(case["secret"], key=lambda part: "0" in part))[1:-1] not in text
    assert all(kept in text for kept in case["keeps"])
    assert text == scrubbed(secret)
    assert json.dumps(Scrubber(key="a gateway's").value(json.loads(text))) == text
    assert text in scrubbed(secret, lambda value: ["a long text " * 1000, value])
    assert text != scrubbed("1".join(secret.rsplit("0", 1)))


@each_case("clipping")
def test_clipping(case):
    limit = vectors("clipping")["max_bytes"]
    lines = "".join(case["line"].replace("$N", str(n)) for n in range(case["count"]))
    first, second = (
        Scrubber(max_bytes=limit).value(lines + case[middle] + lines)
        for middle in ("first", "second")
    )
    digests = {re.search(r"\[clipped sha256:(\w+) id_f\w+\]", text)[1] for text in (first, second)}

    assert max(len(first.encode()), len(second.encode())) <= limit
    assert (first == second) == (case["relation"] == "equal")
    assert len(digests) == (2 if case["relation"] == "different" else 1)

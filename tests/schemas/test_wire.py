import json

import jsonschema
import pytest

from docs.generate import SCHEMAS
from loopwarden.schemas import InvalidEvent, ToolCall, decode_event, encode
from loopwarden.schemas.wire import MAX_EVENT_BYTES
from tests.support.data import ROOT
from tests.support.runs import judged, repeat

CALL = {"session_id": "s", "tool": "ls"}
VALID = [
    CALL,
    CALL | {"v": 1, "type": "tool_call", "args": [{"a": None}], "labels": {"n": 1}, "extra": 1},
    CALL | {"ts": "2027-01-15T08:00:00Z", "status": "error", "cost_usd": 1, "tokens": 5},
    CALL | {"v": 1.0, "seq": 3.0, "ts": 1_800_000_000_123},
    {"session_id": "s", "type": "user_turn"},
    {"session_id": "s", "type": "session_start", "bounds": {"max_seconds": 0.5}},
    {"session_id": "s", "type": "session_start", "contract": {"metrics": ["score>=0.9"]}},
    {"session_id": "s", "type": "checkpoint", "iteration": 1, "metrics": {"score": 1}},
    {"session_id": "s", "type": "session_end", "outcome": "stopped"},
    {"session_id": "*", "type": "hold", "kind": "pause"},
]
INVALID = [
    ({"tool": "ls"}, "session_id"),
    ({"session_id": "s"}, "tool"),
    (CALL | {"session_id": 7}, "session_id"),
    (CALL | {"session_id": "s" * 513}, "session_id"),
    (CALL | {"type": "toolcall"}, "unknown `type` 'toolcall'"),
    (CALL | {"v": 2}, "v"),
    (CALL | {"seq": -1}, "seq"),
    (CALL | {"seq": 3.5, "tokens": 3.0}, "seq"),
    (CALL | {"seq": 1e300}, "seq"),
    (CALL | {"seq": True}, "seq"),
    (CALL | {"v": 2.0}, "version 1"),
    (CALL | {"ts": 1.8e10}, "epoch seconds"),
    (CALL | {"ts": 1.8e15}, "epoch seconds"),
    (CALL | {"status": "failed"}, "status"),
    (CALL | {"cost_usd": "1"}, "cost_usd"),
    ({"session_id": "s", "type": "resume", "bounds": {"max_cost": 1}}, "max_cost"),
    ([CALL], "expected a JSON object"),
]


def schema(name):
    return jsonschema.Draft202012Validator(SCHEMAS[name]())


@pytest.mark.parametrize("value", VALID)
def test_a_valid_event_goes_round_and_matches_the_schema(value):
    event = decode_event(json.dumps(value).encode())
    assert decode_event(encode(event)) == event
    schema("event").validate(value)
    schema("event").validate(json.loads(encode(event)))


@pytest.mark.parametrize(("value", "message"), INVALID)
def test_an_invalid_event_is_refused_by_name_and_by_the_schema(value, message):
    with pytest.raises(InvalidEvent, match=message):
        decode_event(json.dumps(value).encode())
    assert not schema("event").is_valid(value)


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (None, "no value"),
        (b'{"session_id": "s"', "not valid JSON"),
        (b'{"session_id": "s", "tool": "t", "cost_usd": NaN}', "not valid JSON"),
        (b'{"session_id": "\\ud800", "tool": "t"}', "not valid JSON"),
        (b'{"session_id": "s", "tool": "t", "ts": "noon"}', "`ts` is 'noon'"),
        (b'{"session_id": "s", "tool": "t", "args": %s}' % (b"[" * 300 + b"]" * 300), "250 levels"),
        (b" " * (MAX_EVENT_BYTES + 1), "the limit is"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_bytes_are_refused_with_the_reason(raw, message):
    with pytest.raises(InvalidEvent, match=message):
        decode_event(raw)


@pytest.mark.parametrize(
    "event",
    [
        CALL | {"v": 1, "seq": 3, "tokens": 5},
        {"type": "model_turn", "input_tokens": 9, "cached_input_tokens": 2, "output_tokens": 0},
        {"type": "checkpoint", "iteration": 2},
        {"type": "resume", "bounds": {"max_iterations": 10, "max_tokens": 1000}},
        {"type": "family", "descendants": 2, "depth": 1},
    ],
)
def test_a_whole_number_may_have_a_decimal_point(event):
    text = json.dumps(CALL | event)
    with_points = json.dumps(json.loads(text, parse_int=float))
    assert encode(decode_event(with_points.encode())) == encode(decode_event(text.encode()))


def test_an_agents_own_numbers_are_left_as_they_are():
    own = {"args": {"seq": 3.0, "ts": 1.8e12}, "labels": {"tokens": 3.0}}
    event = decode_event(json.dumps(CALL | own | {"seq": 3.0}).encode())
    assert repr((event.args, event.labels)) == repr(tuple(own.values()))


@pytest.mark.parametrize(
    "ts", ["2027-01-15T08:00:00", "2027-01-15T09:00:00+01:00", 1_800_000_000, 1_800_000_000_000]
)
def test_times_become_epoch_seconds(ts):
    assert decode_event(json.dumps(CALL | {"ts": ts}).encode()) == ToolCall(**CALL, ts=1.8e9)


def test_decisions_match_their_schema_and_spell_out_the_contract():
    stop = json.loads(encode(judged(repeat(5))[1]))
    schema("decision").validate(stop)
    assert [*stop] == [
        *("v", "id", "scope", "session_id", "agent", "seq", "action", "strategy", "confidence"),
        *("reason", "advice", "evidence", "policy", "run_id"),
    ]


@pytest.mark.parametrize("name", SCHEMAS)
def test_the_committed_schemas_are_current(name):
    """Write them again with `python docs/generate.py`."""
    assert json.loads((ROOT / f"schemas/json/{name}.json").read_text()) == SCHEMAS[name]()

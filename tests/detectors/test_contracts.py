import socket
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from loopwarden.detectors import Warden
from loopwarden.detectors.contracts import check, unmet
from loopwarden.schemas import Checkpoint, Contract, InvalidEvent, SessionStart

DONE = {"type": "object", "required": ["done"], "properties": {"done": {"const": True}}}
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
BACKTRACKS = "^(a+)+$"
NEARLY = "a" * 200 + "!"


def missing(schema, output):
    check(Contract(schema))
    return unmet(Contract(schema), output, {})


@pytest.mark.parametrize("output", [{"done": True}, '{"done": true}\r\n', '\ufeff{"done": true}'])
def test_json_matches_as_a_value_or_as_text(output):
    assert missing(DONE, output) == []


@pytest.mark.parametrize("output", [None, "", "still working", "[1]", '{"other": 1}'])
def test_a_schema_about_objects_is_not_met_by_anything_else(output):
    assert missing({"required": ["done"]}, output)


def test_a_schema_for_text_sees_the_text():
    assert missing({"type": "string", "pattern": r"^\u0034\d$"}, "42") == []


def test_what_is_missing_is_named():
    contract = Contract(DONE, ("score>=0.9", "errors==0"))
    assert unmet(contract, {"done": False}, {"score": 0.5}) == [
        "the output does not match the schema: $.done: True was expected",
        "score>=0.9: it is 0.5",
        "errors==0: it is not reported as a number",
    ]


def test_reported_metrics_overrule_those_in_the_output():
    contract = Contract(metrics=("score>=0.9",))
    assert unmet(contract, '{"score": 1}', {}) == []
    assert unmet(contract, '{"score": 1}', {"score": 0.1})


def test_a_matching_checkpoint_ends_a_session_as_a_success():
    warden = Warden()
    warden.judge(SessionStart(session_id="s", contract=Contract(DONE)))
    assert not warden.judge(Checkpoint(session_id="s", output='{"done": false}'))
    [decision] = warden.judge(Checkpoint(session_id="s", output='{"done": true}'))
    assert (decision.strategy, decision.is_kill) == ("contract_met", False)


def test_references_within_the_schema_work():
    node = {"type": "object", "properties": {"next": {"$ref": "#/definitions/node"}}}
    schema = {"$schema": DRAFT_7, "definitions": {"node": node}, "$ref": "#/definitions/node"}
    assert missing(schema, {"next": {"next": {}}}) == []
    assert "$.next.next" in missing(schema, {"next": {"next": 3}})[0]


def test_no_reference_is_fetched_or_opened(tmp_path):
    (tmp_path / "any.json").write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        address = f"http://127.0.0.1:{server.getsockname()[1]}/any.json"
        for target in (address, (tmp_path / "any.json").as_uri()):
            with pytest.raises(InvalidEvent, match="nothing is fetched"):
                check(Contract({"properties": {"a": {"$ref": target}}}))
            hidden = {"properties": {"a": {"$ref": "#/aside"}}, "aside": {"$ref": target}}
            assert missing(hidden, {"a": 1})
        with pytest.raises(BlockingIOError):
            server.accept()


def nested(levels):
    return {"not": nested(levels - 1)} if levels else {}


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"type": "objekt"}, r"\$.type"),
        ({"pattern": "(?=a)"}, "lookaround"),
        ({"$ref": "#"}, "levels"),
        ({"$ref": "#/nowhere"}, "not within the schema"),
        ({"$schema": 7}, "cannot be used"),
        ({"patternProperties": {"a": {}}, "unevaluatedProperties": False}, "combined"),
        (nested(100), "nested"),
    ],
)
def test_an_unusable_schema_is_refused_at_the_start(schema, cause):
    with pytest.raises(InvalidEvent, match=cause):
        check(Contract(schema))


@pytest.mark.parametrize(
    ("schema", "output"),
    [
        ({"pattern": BACKTRACKS}, NEARLY),
        ({"items": {"$schema": DRAFT_7, "pattern": BACKTRACKS}}, [NEARLY]),
        ({"patternProperties": {BACKTRACKS: {}}, "additionalProperties": False}, {NEARLY: 1}),
    ],
)
def test_a_pattern_cannot_backtrack(schema, output):
    assert missing(schema, output)


def doubling(combine):
    levels = {f"l{n}": combine({"$ref": f"#/$defs/l{n + 1}"}) for n in range(40)}
    return {"$defs": levels | {"l40": {}}}


@pytest.mark.parametrize(
    ("schema", "output"),
    [
        (doubling(lambda ref: {"allOf": [ref, ref]}) | {"items": {"$ref": "#/$defs/l0"}}, [1]),
        (
            doubling(lambda ref: ref | {"dependentSchemas": {"a": ref}})
            | {"items": {"unevaluatedProperties": False, "$ref": "#/$defs/l0"}},
            [{"a": 1}],
        ),
        ({"items": {"anyOf": [False] * 2000}}, ["x" * 2**20]),
        ({"items": {}, "unevaluatedItems": False}, [0] * 500_000),
    ],
    ids=["references", "annotations", "messages", "items"],
)
def test_work_is_bounded(schema, output):
    assert "steps" in missing(schema, output)[0]


def test_a_large_honest_output_is_checked():
    item = {"type": "object", "properties": {"id": {"type": "integer"}, "name": {"pattern": "^n"}}}
    rows = [{"id": n, "name": f"n{n}"} for n in range(5000)]
    assert missing({"items": item, "uniqueItems": True}, rows) == []


NAMES = st.sampled_from(["a", "ab", "b"])
VALUES = st.recursive(
    st.sampled_from([0, 1, 1.0, True, False, None]) | NAMES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(VALUES)
def test_the_replaced_keywords_agree_with_the_library(value):
    for schema in (
        {"uniqueItems": True, "pattern": "b$"},
        {"patternProperties": {"^a": {"type": "string"}}, "additionalProperties": False},
        {"properties": {"a": True}, "additionalProperties": {"type": "number"}},
    ):
        expected = Draft202012Validator(schema).is_valid(value)
        assert (missing({"items": schema}, [value]) == []) == expected


def test_the_core_loads_no_schema_library_until_it_needs_one():
    code = "import sys, loopwarden.detectors; sys.exit('jsonschema' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_metric_in_text_that_is_not_json_is_missing_for_that_reason():
    [missing] = unmet(Contract(None, ("score>=0.9",)), 'Done!\n{"score": 1}', {})
    assert "not one valid JSON object" in missing

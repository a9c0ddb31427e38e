"""Fails if a release of jsonschema goes round what we patch to make a stranger's schema safe.

The contract checker replaces `descend`, `iter_errors` and `evolve` on a class that it makes with
`jsonschema.validators.extend`. That limits the work only while jsonschema applies every subschema
through those methods. Run this before raising the cap in pyproject.toml.
"""

import inspect

import pytest
from jsonschema import Draft7Validator, Draft202012Validator, validators

from loopwarden.detectors import Warden
from loopwarden.schemas import Checkpoint, Contract, SessionStart

DRAFT_7 = "http://json-schema.org/draft-07/schema#"
LEAF = {"probe": True}

# For each keyword that applies a subschema: a schema that reaches LEAF, and a value that it gets.
APPLICATORS = {
    "properties": ({"properties": {"a": LEAF}}, {"a": 1}),
    "propertyNames": ({"propertyNames": LEAF}, {"a": 1}),
    "dependentSchemas": ({"dependentSchemas": {"a": LEAF}}, {"a": 1}),
    "unevaluatedProperties": ({"unevaluatedProperties": LEAF}, {"a": 1}),
    "items": ({"items": LEAF}, [1]),
    "prefixItems": ({"prefixItems": [LEAF]}, [1]),
    "contains": ({"contains": LEAF}, [1]),
    "unevaluatedItems": ({"unevaluatedItems": LEAF}, [1]),
    "allOf": ({"allOf": [LEAF]}, 1),
    "anyOf": ({"anyOf": [LEAF]}, 1),
    "oneOf": ({"oneOf": [{}, LEAF]}, 1),
    "not": ({"not": LEAF}, 1),
    "if": ({"if": LEAF}, 1),
    "then": ({"if": {}, "then": LEAF}, 1),
    "$ref": ({"$ref": "#/$defs/leaf", "$defs": {"leaf": LEAF}}, 1),
    "$dynamicRef": ({"$dynamicRef": "#/$defs/leaf", "$defs": {"leaf": LEAF}}, 1),
}


def is_met(schema, output):
    warden = Warden()
    warden.judge(SessionStart(session_id="s", contract=Contract(schema)))
    decisions = warden.judge(Checkpoint(session_id="s", output=output))
    return [decision.strategy for decision in decisions] == ["contract_met"]


@pytest.mark.parametrize("draft", [Draft7Validator, Draft202012Validator])
@pytest.mark.parametrize("method", ["descend", "iter_errors"])
def test_the_metered_methods_still_take_the_value_first_and_yield_errors(draft, method):
    function = getattr(validators.extend(draft), method)
    assert inspect.isgeneratorfunction(function), f"`{method}` is no longer a generator"
    assert [*inspect.signature(function).parameters][1] == "instance", f"`{method}` has changed"


@pytest.mark.parametrize("keyword", APPLICATORS)
def test_every_subschema_goes_through_the_methods_that_we_patch(keyword):
    calls, before_the_leaf = [], []

    def recorded(method):
        def record(validator, *args, **options):
            calls.append((method.__name__, args, options, validator.schema))
            return method(validator, *args, **options)

        return record

    kind = validators.extend(
        Draft202012Validator, {"probe": lambda *_: before_the_leaf.extend(calls)}
    )
    for name in ("descend", "iter_errors", "evolve"):
        setattr(kind, name, recorded(getattr(kind, name)))
    schema, value = APPLICATORS[keyword]
    list(kind(schema).iter_errors(value))

    evolved = [options.get("schema") for name, _, options, _ in before_the_leaf if name == "evolve"]
    assert LEAF in evolved, f"`{keyword}` no longer calls `evolve(schema=...)`"
    applied = [
        options.get("schema", args[-1] if args else None) if name == "descend" else own
        for name, args, options, own in before_the_leaf
        if name != "evolve"
    ]
    assert LEAF in applied, f"`{keyword}` no longer calls `descend` or `iter_errors`"


def test_descend_limits_the_depth():
    def nested(levels):
        links = {f"s{n}": {"$ref": f"#/$defs/s{n + 1}"} for n in range(levels)}
        schema = {"properties": {"a": {"$ref": "#/$defs/s0"}}}
        return schema | {"$defs": links | {f"s{levels}": {}}}

    assert is_met(nested(100), {"a": 1})
    assert not is_met(nested(130), {"a": 1}), "jsonschema no longer calls our `descend`"


def test_iter_errors_limits_the_work():
    assert is_met({"type": "array"}, [0] * 100)
    too_long = [0] * 40_000
    assert not is_met({"type": "array"}, too_long), "jsonschema no longer calls our `iter_errors`"


def test_evolve_keeps_our_keywords_in_a_subschema_that_names_its_draft():
    """To RE2, `\\d` is an ASCII digit. To Python's `re`, which jsonschema uses, it is any digit."""
    schema = {"properties": {"a": {"$schema": DRAFT_7, "pattern": r"^\d$"}}}
    assert is_met(schema, {"a": "3"})
    other_digit = "\N{ARABIC-INDIC DIGIT THREE}"
    assert not is_met(schema, {"a": other_digit}), "jsonschema no longer calls our `evolve`"

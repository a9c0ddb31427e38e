"""The tables that a policy has for rules, such as `exact_repeat` and `bounds`.

Each rule declares its settings in its own file in `detectors/rules/`, which this layer may not
import. `docs/generate.py` writes them to the published JSON Schema, and they are read from there.
"""

from functools import cache, reduce
from importlib.resources import files
from typing import Annotated, Any, Literal, cast

import msgspec
import orjson

from .rules import AT_MOST, Rules, RuleSettings

Schema = dict[str, Any]

_TYPES = {"boolean": bool, "integer": int, "number": float, "string": str, "null": None}
_CONSTRAINTS = {
    "minimum": "ge",
    "maximum": "le",
    "exclusiveMinimum": "gt",
    "exclusiveMaximum": "lt",
    "minLength": "min_length",
    "maxLength": "max_length",
    "pattern": "pattern",
}


@cache
def rules_with_tables() -> type[Rules]:
    """A subclass of `Rules` with a field for each rule's table."""
    definitions = _definitions()
    tables = {
        name: _table(definitions[field["$ref"].rpartition("/")[2]])
        for name, field in definitions["Rules"]["properties"].items()
        if name not in Rules.__struct_fields__
    }
    fields = [(name, table, table()) for name, table in tables.items()]
    return cast(
        type[Rules],
        msgspec.defstruct("RulesWithTables", fields, bases=(Rules,), module=__name__, frozen=True),
    )


@cache
def session_wide_settings() -> list[str]:
    """The settings and tables that cannot be set for a tool."""
    by_tool = _definitions()["ToolRules"]["properties"]
    return [name for name in _definitions()["Rules"]["properties"] if name not in by_tool]


def __getattr__(name: str) -> type:
    """Lets `pickle` find the generated classes."""
    rules = rules_with_tables()
    for kind in (rules, *(field.type for field in msgspec.structs.fields(rules))):
        if getattr(kind, "__name__", None) == name:
            return kind
    raise AttributeError(name)


@cache
def _definitions() -> Schema:
    schema = files("loopwarden.schemas").joinpath("json", "policy.json")
    return orjson.loads(schema.read_bytes())["$defs"]


def _table(schema: Schema) -> type[msgspec.Struct]:
    settings: dict[str, Schema] = schema["properties"]
    ordered = [(name, setting[AT_MOST]) for name, setting in settings.items() if AT_MOST in setting]

    def check_order(table: object) -> None:
        for lower, upper in ordered:
            low, high = getattr(table, lower), getattr(table, upper)
            if low is not None and high is not None and low > high:
                raise ValueError(f"expected {lower} <= {upper}")

    fields = [
        (name, _type(setting), msgspec.convert(setting["default"], _type(setting)))
        for name, setting in settings.items()
    ]
    namespace = {"__post_init__": check_order}
    return msgspec.defstruct(
        schema["title"],
        fields,
        bases=(RuleSettings,),
        namespace=namespace,
        module=__name__,
        frozen=True,
    )


def _type(schema: Schema) -> Any:
    """The annotation that a setting's schema was generated from."""
    if "anyOf" in schema:
        return reduce(lambda first, second: first | second, map(_type, schema["anyOf"]))
    if "enum" in schema:
        return Literal[tuple(schema["enum"])]
    if schema["type"] == "array":
        return tuple[_type(schema["items"]), ...]
    limits = {name: schema[key] for key, name in _CONSTRAINTS.items() if key in schema}
    kind = _TYPES[schema["type"]]
    return Annotated[kind, msgspec.Meta(**limits)] if limits else kind

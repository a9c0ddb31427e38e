"""Writes what is generated from the code: the JSON Schemas, and the manual's table of settings.

python docs/generate.py
"""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from loopwarden.detectors.rules import RULES
from loopwarden.detectors.rules.base import LoopRule
from loopwarden.schemas import rules
from loopwarden.schemas.budgets import MAX_BUDGETS, NAME_PATTERN, SharedBudget
from loopwarden.schemas.decisions import Decision
from loopwarden.schemas.events import EVENT_TYPES
from loopwarden.schemas.policy import PolicyFile
from loopwarden.schemas.wire import FIRST_MILLISECONDS, LAST_MILLISECONDS

ROOT = Path(__file__).parents[1]
SESSION_WIDE = ("window_size", *(rule.name for rule in RULES if not issubclass(rule, LoopRule)))
Rules = msgspec.defstruct(
    "Rules",
    [(rule.name, rule, rule()) for rule in RULES],
    bases=(rules.Rules,),
    namespace={"__doc__": rules.Rules.__doc__},
    frozen=True,
)

Schema = dict[str, Any]


def event_schema() -> Schema:
    kinds, parts = _components(*EVENT_TYPES.values())
    milliseconds = {"type": "number", "minimum": FIRST_MILLISECONDS, "maximum": LAST_MILLISECONDS}
    for kind in EVENT_TYPES.values():
        times = parts[kind.__name__]["properties"]["ts"]["anyOf"]
        times[1:1] = [milliseconds, {"type": "string", "format": "date-time"}]
    parts["ToolCall"]["required"].remove("type")
    return _document("Loopwarden event", {"anyOf": kinds}, parts)


def decision_schema() -> Schema:
    (decision,), parts = _components(Decision)
    return _document("Loopwarden decision", decision, parts)


def policy_schema() -> Schema:
    (file, defaults, budget), parts = _components(PolicyFile, Rules, SharedBudget)
    settings = parts["Rules"]["properties"]
    tools = {"type": "object", "additionalProperties": {"$ref": "#/$defs/ToolRules"}}
    agents = {"type": "object", "additionalProperties": {"$ref": "#/$defs/AgentRules"}}
    by_tool = {name: value for name, value in settings.items() if name not in SESSION_WIDE}
    parts["ToolRules"] = parts["Rules"] | {"properties": by_tool}
    parts["AgentRules"] = parts["Rules"] | {"properties": settings | {"tools": tools}}
    parts["PolicyFile"]["properties"] |= {"defaults": defaults, "agents": agents, "tools": tools}
    parts["PolicyFile"]["properties"]["budgets"] = {
        "type": "object",
        "maxProperties": MAX_BUDGETS,
        "propertyNames": {"pattern": NAME_PATTERN},
        "additionalProperties": budget,
    }
    return _document("Loopwarden policy", file, parts)


SCHEMAS: dict[str, Callable[[], Schema]] = {
    "event": event_schema,
    "decision": decision_schema,
    "policy": policy_schema,
}


def settings_table() -> str:
    """Every setting but the `enabled` and `shadow` that each rule has, in Markdown."""
    _, parts = _components(Rules)
    rows = [" | ".join(row) for row in _settings(parts, "Rules", "")]
    return "".join(
        f"| {row} |\n" for row in ["Setting | Default | Meaning", "--- | --- | ---", *rows]
    )


def _settings(parts: Schema, section: str, prefix: str) -> Iterator[tuple[str, str, str]]:
    for name, field in parts[section]["properties"].items():
        if "$ref" in field:
            yield from _settings(parts, field["$ref"].rpartition("/")[2], f"{name}.")
        elif prefix in ("", "progress.") or name not in ("enabled", "shadow"):
            default = "none" if field["default"] is None else f"`{json.dumps(field['default'])}`"
            yield f"`{prefix}{name}`", default, field["description"]


def _components(*types: type) -> tuple[list[Schema], Schema]:
    references, parts = msgspec.json.schema_components(types)
    return [*references], json.loads(json.dumps(parts))  # tuples become lists


def _document(title: str, root: Schema, parts: Schema) -> Schema:
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, "title": title, **root, "$defs": parts}


def main() -> None:
    for stem, schema in SCHEMAS.items():
        text = json.dumps(schema(), indent=2) + "\n"
        (ROOT / "schemas" / "json" / f"{stem}.json").write_text(text, "utf-8")
    page = ROOT / "docs" / "policy.md"
    table = re.compile(r"^\| Setting \| Default .*\n(?:\|.*\n)+", re.MULTILINE)
    page.write_text(table.sub(lambda _: settings_table(), page.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()

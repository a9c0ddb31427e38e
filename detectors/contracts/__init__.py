"""Whether an iteration's result is the success that the loop declared."""

from collections.abc import Mapping
from typing import Any, cast

import orjson

from ...schemas.bounds import Contract, Threshold
from ...schemas.events import SessionStart
from ...schemas.text import printable


def validate(event: SessionStart) -> None:
    """Raise InvalidEvent if the event declares a contract that could not be judged."""
    if event.contract:
        check(event.contract)


def check(contract: Contract) -> None:
    """Raise InvalidEvent if the contract could not be judged."""
    if contract.schema is not None:
        from .json_schema import compiled  # slow to import, and most sessions have no schema

        compiled(orjson.dumps(contract.schema))


def unmet(contract: Contract, output: object, metrics: Mapping[str, float]) -> list[str]:
    """What is missing; nothing if the contract is met.

    >>> unmet(Contract({"required": ["score"]}, ("score>=0.9",)), '{"score": 0.5}', {})
    ['score>=0.9: it is 0.5']
    """
    missing: list[str] = []
    if contract.schema is not None and (problem := _mismatch(contract.schema, output)):
        missing.append(f"the output does not match the schema: {printable(problem, 200)}")
    if contract.metrics:
        known = {**metrics_in(output), **metrics}
        for text in contract.metrics:
            if not (threshold := Threshold.parse(text)).holds(known):
                found = known.get(threshold.metric)
                missing.append(f"{text}: {_absence(output) if found is None else f'it is {found}'}")
    return missing


def parsed(output: object) -> object:
    """The value that a text holds, if it is JSON. Anything else stays as it is."""
    if isinstance(output, str):
        try:
            return orjson.loads(output.removeprefix("\ufeff"))
        except orjson.JSONDecodeError:
            pass
    return output


def metrics_in(output: object) -> dict[str, float]:
    """The numbers of a JSON object: at its top level, and under `metrics`.

    >>> metrics_in('{"note": "ok", "passed": true, "metrics": {"score": 0.5}}')
    {'passed': 1.0, 'score': 0.5}
    """
    fields = _fields(parsed(output))
    both = fields | _fields(fields.get("metrics"))
    return {name: float(value) for name, value in both.items() if isinstance(value, int | float)}


def _absence(output: object) -> str:
    if output and not isinstance(parsed(output), dict):
        return "the output is not one valid JSON object"
    return "it is not reported as a number"


def _fields(value: object) -> dict[str, object]:
    return cast("dict[str, object]", value) if isinstance(value, dict) else {}


def _mismatch(schema: dict[str, Any], output: object) -> str | None:
    from .json_schema import first_error

    if output is None:
        return "there is no output"
    value = output if schema.get("type") == "string" else parsed(output)
    # In JSON Schema, `required` accepts any non-object, so the text "still working" would pass.
    about_objects = "type" not in schema and ("required" in schema or "properties" in schema)
    if about_objects and not isinstance(value, dict):
        return "it is not a JSON object"
    return first_error(orjson.dumps(schema), cast(object, value))

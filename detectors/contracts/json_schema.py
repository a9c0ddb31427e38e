"""JSON Schema validation that is safe on an untrusted schema.

Nothing is fetched or opened, patterns run on RE2, which cannot backtrack, and work is counted in
steps rather than seconds, so that every worker and every replay gives up at the same place.
"""

import re
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

import attrs
import orjson
from jsonschema import Draft3Validator, Draft202012Validator, SchemaError, ValidationError
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from ...schemas.errors import InvalidEvent

MAX_STEPS = 100_000  # applying a small schema to one value is about two steps
MAX_DEPTH = 120  # schemas applied within one another
MAX_NESTING = 48  # levels of JSON in the schema itself

_re2: Any = import_module("re2")  # neither has usable type annotations
_validators: Any = import_module("jsonschema.validators")

Errors = Iterator[ValidationError]

# These come from the machine or from a worker's time limit, and say nothing about a value.
_NO_VERDICT = (TimeoutError, MemoryError)


class _TooMuchWork(Exception):
    pass


@dataclass(slots=True)
class _Work:
    steps: int = 0
    depth: int = 0

    def add(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS or self.depth > MAX_DEPTH:
            raise _TooMuchWork(f"it takes over {MAX_STEPS:,} steps or {MAX_DEPTH} levels to check")


_work: ContextVar[_Work] = ContextVar("work")


@lru_cache(maxsize=256)
def compiled(text: bytes) -> Any:
    """A validator for the schema, or InvalidEvent with what is wrong with it."""
    schema = orjson.loads(text)
    _work.set(_Work())
    try:
        if {"patternProperties", "unevaluatedProperties"} <= {*_keys(schema)}:
            raise ValueError("`patternProperties` cannot be combined with `unevaluatedProperties`")
        draft = _validators.validator_for(schema, Draft202012Validator)
        if draft is Draft3Validator:
            raise ValueError("draft 3 is not supported; use draft 4 or later")
        draft.check_schema(schema, format_checker=None)
        root = specification_with(draft.ID_OF(draft.META_SCHEMA)).create_resource(schema)
        registry = Registry[Any]().with_resource(root.id() or "", root).crawl()
        _inspect(root, registry.resolver(root.id() or ""))
        validator = _bounded(draft)(schema, registry=registry)
        validator.is_valid({})  # raises on a reference that only leads back to itself
        return validator
    except SchemaError as error:
        problem = f"{error.message} at {error.json_path}"
    except _NO_VERDICT:
        raise
    except Exception as error:  # what the libraries raise on a malformed schema is not specified
        problem = str(error)
    raise InvalidEvent(f"the contract's schema cannot be used: {problem:.300}")


def first_error(schema: bytes, value: object) -> str | None:
    """Why the value does not match, if it does not. One that cannot be checked does not match."""
    validator = compiled(schema)
    _work.set(_Work())
    try:
        error = next(validator.iter_errors(value), None)
    except _NO_VERDICT:
        raise
    except Exception as failure:
        return str(failure) or type(failure).__name__
    if error is None:
        return None
    return f"{error.json_path}: {error.message}" if error.path else error.message


def _keys(value: Any, depth: int = 0) -> Iterator[str]:
    if depth > MAX_NESTING:
        raise ValueError(f"it is nested more than {MAX_NESTING} levels deep")
    items: Any = value
    if type(value) is dict:
        yield from items
        items = items.values()
    elif type(value) is not list:
        return
    for item in items:
        yield from _keys(item, depth + 1)


def _inspect(resource: Any, resolver: Any) -> None:
    """Try every reference and pattern now, so that a mistake shows when the loop starts."""
    schema = resource.contents
    if type(schema) is bool:
        return
    for keyword in ("$ref", "$dynamicRef"):
        try:
            resolver.lookup(schema.get(keyword, "#"))
        except Unresolvable:
            raise ValueError(
                f"{keyword} {schema[keyword]!r} is not within the schema, and nothing is fetched"
            ) from None
    for pattern in (schema.get("pattern", ""), *schema.get("patternProperties", ())):
        _matches(pattern, "")
    for child in resource.subresources():
        _inspect(child, resolver.in_subresource(child))


@cache
def _bounded(draft: Any) -> Any:
    """The draft's validator class, with every open-ended part replaced or metered."""
    keywords = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "uniqueItems": _unique_items,
    }
    kind = _validators.extend(draft, keywords)
    kind.descend, kind.iter_errors = _metered(kind.descend), _metered(kind.iter_errors)
    kind.evolve = _evolve
    return kind


def _evolve(validator: Any, **changes: Any) -> Any:
    """Unlike the original, this does not switch to a stock class on meeting `$schema`."""
    _work.get().add(1 + len(orjson.dumps(changes["schema"])) // 512)
    return attrs.evolve(validator, **changes)


def _metered(method: Callable[..., Errors]) -> Callable[..., Errors]:
    def metered(validator: Any, instance: Any, *args: Any, **options: Any) -> Errors:
        work = _work.get()
        size = len(instance) if type(instance) in (list, dict) else 0
        work.depth += 1
        try:
            work.add(1 + size // 16 + size**2 // 10_000)  # `unevaluatedItems` is quadratic
            for error in method(validator, instance, *args, **options):
                work.add(1 + len(error.message) // 128)  # a message quotes the whole value
                yield error
        finally:
            work.depth -= 1

    return metered


@lru_cache(maxsize=256)
def _regex(pattern: str) -> Any:
    options = _re2.Options()
    options.log_errors, options.never_capture, options.max_mem = False, True, 2**20
    spelt_for_re2 = re.sub(
        r"\\u([0-9a-fA-F]{4})|\\.", lambda m: rf"\x{{{m[1]}}}" if m[1] else m[0], pattern
    )
    try:
        return _re2.compile(spelt_for_re2, options)
    except _re2.error:
        raise ValueError(
            f"the pattern {pattern!r:.80} is not RE2 syntax of a moderate size "
            "(there is no lookaround and no backreference)"
        ) from None


def _matches(pattern: str, text: str) -> bool:
    regex = _regex(pattern)
    _work.get().add(1 + (len(text) + 64) * regex.programsize // 1024)
    return regex.search(text.encode(errors="replace")) is not None


def _pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> Errors:
    if type(instance) is str and not _matches(pattern, instance):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: Any, instance: Any, schema: Any) -> Errors:
    for name in instance if validator.is_type(instance, "object") else ():
        for pattern, subschema in patterns.items():
            if _matches(pattern, name):
                yield from validator.descend(instance[name], subschema, path=name)


def _additional_properties(validator: Any, subschema: Any, instance: Any, schema: Any) -> Errors:
    named, patterns = schema.get("properties", ()), schema.get("patternProperties", ())
    for name in instance if validator.is_type(instance, "object") else ():
        if name in named or any(_matches(pattern, name) for pattern in patterns):
            continue
        if subschema is False:
            yield ValidationError(f"the property {name!r} is not allowed")
        else:
            yield from validator.descend(instance[name], subschema, path=name)


def _unique_items(validator: Any, wanted: bool, instance: Any, schema: Any) -> Errors:
    if wanted and validator.is_type(instance, "array"):
        _work.get().add(len(orjson.dumps(instance)) // 32)
        if len(set(map(_frozen, instance))) < len(instance):
            yield ValidationError("the items are not unique")


def _frozen(value: Any) -> Hashable:
    """Equal for values that JSON Schema calls equal: 1 and 1.0, but not 1 and true."""
    items: Any = value
    if type(value) is dict:
        return frozenset((name, _frozen(item)) for name, item in items.items())
    if type(value) is list:
        return tuple(map(_frozen, items))
    return str(value).encode() if type(value) is bool else items

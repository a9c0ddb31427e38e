"""Serialises an event's values to JSON at once, before the agent can change them."""

from collections.abc import Mapping
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from hashlib import sha256
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any, cast

import msgspec
import orjson

from ..schemas.events import CONTENT_FIELDS

_OPTIONS = orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY
_FREE_FORM = {name for names in CONTENT_FIELDS.values() for name in names}
_DEEPEST = 100


class _Unreadable(Exception):
    """A value whose content cannot be read."""


def snapshot(fields: dict[str, Any]) -> bytes:
    """An event as JSON. A value that cannot be read is sent as unknown, which matches nothing."""
    try:
        return orjson.dumps(fields, _plain, _OPTIONS)
    except orjson.JSONEncodeError:
        mended = {name: _mended_or_none(fields[name]) for name in _FREE_FORM if name in fields}
        return orjson.dumps(fields | mended, _plain, _OPTIONS)


def _plain(value: Any) -> Any:
    """Convert a value that orjson cannot serialise to a simpler one. orjson calls this hook."""
    if isinstance(value, msgspec.Struct):
        return msgspec.to_builtins(value, enc_hook=_plain)
    if hasattr(value, "__pydantic_fields_set__"):
        return value.model_dump()
    if isinstance(value, Mapping):
        return dict(cast("Mapping[Any, Any]", value))
    if isinstance(value, set | frozenset):
        return sorted(cast("set[Any]", value), key=repr)
    if isinstance(value, tuple):
        return list(cast("tuple[Any, ...]", value))
    if isinstance(value, bytes | bytearray | memoryview):
        return _text_of(bytes(cast("bytes", value)))
    if isinstance(value, BaseException):
        return f"{type(value).__name__}: {value}"
    if isinstance(value, float):
        return float(value)
    if isinstance(value, PurePath | Decimal | Fraction | timedelta | complex):
        return str(value)
    return _shown(value)


def _shown(value: Any) -> Any:
    """An object's repr, or its attributes if the repr holds a memory address.

    Addresses cannot be compared: they differ for equal objects, and are reused for different ones.
    """
    if isinstance(value, SimpleNamespace):
        return vars(value)
    text = repr(value)
    if " at 0x" not in text:
        return text
    if not callable(value) and (fields := getattr(value, "__dict__", None)):
        return {type(value).__name__: fields}
    raise _Unreadable


def _text_of(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return f"[{len(data)} bytes sha256:{sha256(data).hexdigest()}]"


def _mended_or_none(value: Any) -> Any:
    try:
        return orjson.Fragment(orjson.dumps(value, _plain, _OPTIONS))
    except orjson.JSONEncodeError:
        try:
            return orjson.Fragment(orjson.dumps(_mended(value, _DEEPEST), _plain, _OPTIONS))
        except Exception:  # a cycle, or an object whose own code fails
            return None


def _mended(value: Any, depth: int) -> Any:
    """With lone surrogates, integers beyond 64 bits and keys of any type written as text."""
    if not depth:
        raise _Unreadable
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        return hex(value)
    if isinstance(value, dict):
        items = cast("dict[Any, Any]", value).items()
        return {_mended(str(name), depth): _mended(item, depth - 1) for name, item in items}
    if isinstance(value, list | tuple):
        return [_mended(item, depth - 1) for item in cast("list[Any]", value)]
    return value

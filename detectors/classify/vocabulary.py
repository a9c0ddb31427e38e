"""Reads `vocabulary.toml`, once, when the package is imported."""

import re
import tomllib
from importlib.resources import files
from typing import Any

_FILE = files("loopwarden.detectors.classify").joinpath("vocabulary.toml")
TABLES: dict[str, dict[str, Any]] = tomllib.loads(_FILE.read_text("utf-8"))


def ordered_words(table: str, key: str) -> tuple[str, ...]:
    return tuple(TABLES[table][key].split())


def words(table: str, key: str) -> frozenset[str]:
    return frozenset(ordered_words(table, key))


def any_of(table: str, *keys: str) -> str:
    """A regular expression that matches what any of those listed under these keys does."""
    listed = "|".join(expression for key in keys for expression in TABLES[table][key])
    parts = TABLES["parts"]
    return f"(?:{listed % parts % parts})"  # twice, since a part may use another


def reply_pattern(*keys: str, prefix: str = "") -> re.Pattern[bytes]:
    return re.compile((prefix + any_of("replies", *keys)).encode())

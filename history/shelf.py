"""A mapping whose older entries wait on disk, so that memory does not grow with a history."""

import sqlite3
import weakref
from collections.abc import Iterator
from itertools import islice
from typing import Generic, TypeVar

import msgspec

Value = TypeVar("Value", bound=msgspec.Struct)


class Shelf(Generic[Value]):
    """A value that is held across an `add` or a `get` of another may be a stale copy."""

    def __init__(self, kind: type[Value], in_memory: int = 2500) -> None:
        self._near: dict[str, Value] = {}
        self._in_memory = in_memory
        self._decode = msgspec.msgpack.Decoder(kind).decode
        self._far: sqlite3.Connection | None = None

    def get(self, key: str) -> Value | None:
        value = self._near.get(key)
        if value is None and self._far:
            row = self._far.execute("SELECT value FROM shelf WHERE key = ?", (key,)).fetchone()
            if row:
                value = self.add(key, self._decode(row[0]))
        return value

    def add(self, key: str, value: Value) -> Value:
        if len(self._near) >= self._in_memory:
            self._put_away(list(islice(self._near, self._in_memory // 4 + 1)))
        self._near[key] = value
        return value

    def __iter__(self) -> Iterator[Value]:
        if self._far:
            for key, value in self._far.execute("SELECT key, value FROM shelf"):
                if key not in self._near:
                    yield self._decode(value)
        yield from self._near.values()

    def _put_away(self, keys: list[str]) -> None:
        if self._far is None:
            self._far = sqlite3.connect("")  # a private file, deleted when it is closed
            self._far.execute("CREATE TABLE shelf (key TEXT PRIMARY KEY, value BLOB)")
            weakref.finalize(self, self._far.close)
        rows = ((key, msgspec.msgpack.encode(self._near.pop(key))) for key in keys)
        with self._far:
            self._far.executemany("REPLACE INTO shelf VALUES (?, ?)", rows)

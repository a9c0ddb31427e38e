import dataclasses
import json
from collections import namedtuple
from pathlib import Path

import pytest
from pydantic import BaseModel

from loopwarden.client.snapshot import snapshot


class Query(BaseModel):
    text: str


@dataclasses.dataclass
class Point:
    x: int


class Plain:
    def __init__(self):
        self.page = 2


class Broken:
    def __repr__(self):
        raise RuntimeError("no")


def cycle():
    items = []
    items += [items, items]
    return items


@pytest.mark.parametrize(
    ("value", "sent"),
    [
        (Query(text="a"), {"text": "a"}),
        (Point(1), {"x": 1}),
        (Plain(), {"Plain": {"page": 2}}),
        (namedtuple("Pair", "a b")(1, 2), [1, 2]),
        ({"b", "a"}, ["a", "b"]),
        (b"text", "text"),
        (Path("src/a.py"), "src/a.py"),
        (KeyError("page"), "KeyError: 'page'"),
        ({1: "a"}, {"1": "a"}),
        ({(1, 2): "a"}, {"(1, 2)": "a"}),
        ("half \ud83d", "half \\ud83d"),
        (2**64, "0x10000000000000000"),
        (object(), None),
        ({"a": Broken()}, None),
        (cycle(), None),
    ],
    ids=lambda value: type(value).__name__,
)
def test_any_object_becomes_json_or_unknown(value, sent):
    assert json.loads(snapshot({"args": value, "output": "kept"})) == {
        "args": sent,
        "output": "kept",
    }


def test_binary_data_compares_by_content():
    assert snapshot({"args": b"\xff1"}) == snapshot({"args": bytearray(b"\xff1")})
    assert snapshot({"args": b"\xff1"}) != snapshot({"args": b"\xfe1"})


def test_a_generator_is_not_used_up():
    numbers = (n for n in range(3))
    snapshot({"output": numbers})
    assert list(numbers) == [0, 1, 2]

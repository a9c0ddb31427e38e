"""The test vectors that the Python and TypeScript clients share."""

import json
from importlib.resources import files

import pytest


def vectors(name):
    return json.loads(files("loopwarden.schemas").joinpath("vectors", f"{name}.json").read_bytes())


def each_case(name):
    return pytest.mark.parametrize("case", vectors(name)["cases"], ids=lambda case: case["name"])

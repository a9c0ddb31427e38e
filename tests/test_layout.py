"""Imports point down and form no cycle, the core stays pure, and docstring examples are true."""

import ast
import doctest
import importlib
import sys
import tomllib
from collections import defaultdict
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions
from importlib.util import resolve_name

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from loopwarden.detectors import Warden
from loopwarden.schemas import Policy, ToolCall
from tests.support.data import ROOT

LAYERS = ["schemas", "detectors", "client", "history", "streams", "cli"]
IMPURE = {"asyncio", "aiokafka", "datetime", "os", "pathlib", "random", "socket", "time", "uuid"}
FILES = sorted(
    path.relative_to(ROOT)
    for layer in LAYERS
    for path in (ROOT / layer).rglob("*.py")
    if "node_modules" not in path.parts
)


def imports(path):
    package = ".".join(("loopwarden", *path.parent.parts))
    for node in ast.walk(ast.parse((ROOT / path).read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield resolve_name("." * node.level + (node.module or ""), package).split(".")


def test_imports_point_down():
    upward = [
        (path, name)
        for path in FILES
        for name in imports(path)
        if name[0] == "loopwarden" and LAYERS.index(name[1]) > LAYERS.index(path.parts[0])
    ]
    assert upward == []


def module_name(path):
    return ("loopwarden", *path.with_suffix("").parts[: -1 if path.stem == "__init__" else None])


def modules_imported_by(path):
    """Our own modules, including those imported inside functions or only for type checking."""
    known, package = {*map(module_name, FILES)}, ".".join(("loopwarden", *path.parent.parts))
    for node in ast.walk(ast.parse((ROOT / path).read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = tuple(resolve_name("." * node.level + (node.module or ""), package).split("."))
            yield from ((*base, n.name) if (*base, n.name) in known else base for n in node.names)


def test_no_modules_or_folders_import_each_other():
    """An import counts between the two entries, files or folders, at which the paths part."""
    graph = defaultdict(set)
    for path in FILES:
        importer = module_name(path)
        for imported in modules_imported_by(path):
            pairs = enumerate(zip(importer, imported, strict=False), 1)
            depth = next((n for n, (ours, theirs) in pairs if ours != theirs), None)
            graph[importer[:depth]].add(imported[:depth])
            graph[importer].add(imported)
    assert ("loopwarden", "streams", "stats") in graph["loopwarden", "streams", "worker"]
    TopologicalSorter(graph).prepare()  # raises CycleError, which names the cycle


def test_only_streams_import_faust():
    users = {path.parts[0] for path in FILES for name in imports(path) if name[0] == "faust"}
    assert users == {"streams"}


def test_the_light_client_declares_what_it_imports():
    project = tomllib.loads((ROOT / "client/pyproject.toml").read_text())["project"]
    lists = (project["dependencies"], *project["optional-dependencies"].values())
    declared = {Requirement(line).name for lines in lists for line in lines}
    declared |= {"langchain-core", "langgraph"}  # they come with langchain
    light = [p for p in FILES if p.parts[0] in LAYERS[:3] and ".build" not in p.parts]
    used = {name[0] for path in light for name in imports(path)}
    providers = packages_distributions()
    for library in used - {"loopwarden", *sys.stdlib_module_names}:
        assert declared & {*map(canonicalize_name, providers[library])}, library


def test_the_core_imports_no_clock_network_or_chance():
    used = {name[0] for path in FILES if path.parts[0] == "detectors" for name in imports(path)}
    assert used & IMPURE == set()


def calls(tools, args=None, output=None, states=None):
    """For the rules' examples: a session with a call to each tool, none of them progress."""
    warden = Warden(Policy({"defaults": {"progress": {"enabled": False}}}))
    for seq, tool in enumerate(tools):
        fields = {"args": args[seq] if args else "", "state": states and states[seq]}
        warden.judge(ToolCall(session_id="s", tool=tool, output=output, **fields))
    return warden.sessions["s"]


def reason(rule, session):
    """For the rules' examples: what a loop rule says of the session's last call."""
    return rule.explain(rule.detect(session, Policy().rules(None, None)))[0]


HELPERS = {"calls": calls, "reason": reason}


@pytest.mark.parametrize("path", [p for p in FILES if ">>>" in (ROOT / p).read_text()], ids=str)
def test_docstring_examples(path):
    name = ".".join(module_name(path))
    failed, tried = doctest.testmod(importlib.import_module(name), extraglobs=HELPERS)
    assert (failed, tried > 0) == (0, True)

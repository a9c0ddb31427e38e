"""Describes the Python names and the commands as text, and reads such a listing back.

A listing has a heading for each name or command, and indented lines for its details. After a
release, `python -m tests.released.surface` rewrites python.txt and commands.txt to include what
that release added. Their diff should remove nothing.
"""

import ast
import inspect
import textwrap
from enum import Enum
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path

import click
from msgspec import Struct

from loopwarden.schemas import Policy

HERE = Path(__file__).parent
PACKAGES = (
    "loopwarden.schemas",
    "loopwarden.detectors",
    "loopwarden.detectors.patterns",
    "loopwarden.client",
    "loopwarden.client.adapters",
    "loopwarden.client.guards",
    "loopwarden.client.runner",
    "loopwarden.history.readers",
)
# These modules have no `__all__`; the manual uses these names.
ADAPTERS = {
    "loopwarden.client.adapters.langchain": ("LoopwardenMiddleware", "WatchedToolNode"),
    "loopwarden.client.adapters.openai_agents": ("LoopwardenHooks",),
    "loopwarden.client.adapters.pydantic_ai": ("LoopwardenCapability",),
}
SPECIAL_METHODS = {
    *("__enter__", "__exit__", "__aenter__", "__aexit__", "__call__", "__await__"),
    *("__iter__", "__aiter__", "__len__", "__bool__", "__contains__", "__getitem__"),
}


def read_listing(name):
    """The details under each heading of a listing."""
    listing, details = {}, []
    for line in (HERE / name).read_text().splitlines():
        if line.startswith(" "):
            details.append(line.strip())
        elif line and not line.startswith("#"):
            details = listing[line] = []
    return listing


def exported():
    """The public names of each public module."""
    return {module: import_module(module).__all__ for module in PACKAGES} | ADAPTERS


def find(path):
    module, _, name = path.rpartition(".")
    return getattr(import_module(module), name)


def describe(thing):
    """The details of a class, a function or a constant."""
    if inspect.isclass(thing):
        return [*_bases(thing), *_constructor(thing), *_members(thing)]
    if inspect.isfunction(thing):
        return [_signature("", thing)]
    return [f"has {item!r}" for item in getattr(thing, "__args__", thing)]  # a Literal or a tuple


def _is_ours(cls):
    return cls.__module__.startswith("loopwarden.")


def _is_simple(value):
    if type(value) is tuple:
        return all(map(_is_simple, value))
    return value is None or type(value) in (bool, int, float, str, bytes)


def _bases(cls):
    """Its public base classes. A framework's are left out, since their names are not ours."""
    public = [find(f"{m}.{name}") for m in PACKAGES for name in import_module(m).__all__]
    known = [*public, Enum, Exception, Struct, ValueError]
    return [f"subclass of {base.__name__}" for base in cls.__mro__[1:] if base in known]


def _constructor(cls):
    ours = [each for each in cls.__mro__ if _is_ours(each)]
    if not (issubclass(cls, Struct | tuple) or any("__init__" in vars(each) for each in ours)):
        return []
    # A dataclass also takes the fields of a framework's base class, which that may change.
    others = [each for each in cls.__mro__ if each not in ours]
    fields = {name for each in others for name in getattr(each, "__dataclass_fields__", ())}
    return [_signature("", cls, without=fields)]


def _members(cls):
    names = set()
    for each in filter(_is_ours, cls.__mro__):
        names |= {*vars(each), *inspect.get_annotations(each), *_assigned_to_self(each)}
    owner = Policy() if cls is Policy else cls  # each policy has a cached `rules` of its own
    for name in sorted(names):
        if name.startswith("_") and name not in SPECIAL_METHODS:
            continue
        member = getattr(owner, name, None)
        if inspect.isroutine(member) and callable(member):
            static = inspect.getattr_static(owner, name)
            on_class = isinstance(static, classmethod | staticmethod)
            line = _signature(f".{name}", member, without={"self"})
            yield f"static {line}" if on_class else line
        elif isinstance(member, Enum):
            yield f".{name} = {member.value!r}"
        else:
            yield f".{name}"


def _assigned_to_self(cls):
    for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(cls)))):
        match node:
            case ast.Attribute(value=ast.Name(id="self"), ctx=ast.Store()):
                yield node.attr


def _signature(name, function, without=()):
    """Without annotations, and with `...` for a default that is not a simple value."""
    parameters = [
        each.replace(
            annotation=each.empty,
            default=each.default if each.default is each.empty or _is_simple(each.default) else ...,
        )
        for each in inspect.signature(function).parameters.values()
        if each.name not in without
    ]
    text = str(inspect.Signature(parameters)).replace("=Ellipsis", "=...")
    return f"{'async ' * inspect.iscoroutinefunction(function)}{name}{text}"


def commands():
    """The details of each command and subcommand."""
    (script,) = entry_points(group="console_scripts", name="loopwarden")
    return dict(_commands("loopwarden", script.load()))


def _commands(path, command):
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    options = [each for each in command.params if isinstance(each, click.Option)]
    lines = [f"argument-{n} {_traits(each)}" for n, each in enumerate(arguments, 1)]
    for option in options:
        lines += [f"{flag} {_traits(option)}" for flag in option.opts + option.secondary_opts]
    yield path, lines
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from _commands(f"{path} {name}", command.get_command(context, name))


def _traits(parameter):
    traits = ["switch" if getattr(parameter, "is_flag", False) else "value"]
    if parameter.multiple or parameter.nargs == -1:
        traits.append("many")
    if parameter.required:
        traits.append("required")
    default = parameter.default
    if _is_simple(default) and default is not None and default is not False:
        traits.append(f"default={default}")
    if variables := parameter.envvar:
        traits += [f"${each}" for each in ([variables] if type(variables) is str else variables)]
    traits += [f"choice={each}" for each in getattr(parameter.type, "choices", ())]
    return " ".join(traits)


def _home(module, name):
    """The module that defines a name. A constant does not know, so follow its import."""
    thing = find(f"{module}.{name}")
    if inspect.isclass(thing) or inspect.isfunction(thing):
        return thing.__module__
    for node in ast.walk(ast.parse(inspect.getsource(import_module(module)))):
        if isinstance(node, ast.ImportFrom) and name in (each.name for each in node.names):
            return import_module("." * node.level + node.module, module).__name__
    return module


def _python_names():
    listing = {}
    for module, names in exported().items():
        for name in names:
            home = f"{_home(module, name)}.{name}"
            details = listing.setdefault(home, describe(find(home)))
            if module not in ADAPTERS:
                details.insert(0, f"exported by {module}")
    return dict(sorted(listing.items()))


def _write(name, listing):
    lines = ["# Written by tests/released/surface.py, and checked by test_surface.py."]
    for heading, details in listing.items():
        lines += [heading, *(f"  {line}" for line in details)]
    (HERE / name).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    _write("python.txt", _python_names())
    _write("commands.txt", commands())

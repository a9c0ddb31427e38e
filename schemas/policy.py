"""A policy: a preset, then defaults, then overrides by agent, by tool, and by both."""

import difflib
import re
import tomllib
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, cast, get_args

import msgspec
import orjson
import xxhash
from msgspec import Meta

from .bounds import Quantity
from .budgets import MAX_BUDGETS, NAME_PATTERN, SharedBudget
from .errors import InvalidPolicy
from .rule_tables import rules_with_tables, session_wide_settings
from .rules import Rules, Section

Table = dict[str, Any]
S = TypeVar("S", bound=Section)

PRESETS = ("default", "eager", "cautious")
# The table of any other rule is part of a policy's hash only if it differs from its defaults, so
# that a new rule changes no existing hash.
_ALWAYS_HASHED = {
    *Rules.__struct_fields__,
    *("exact_repeat", "fuzzy_repeat", "cycle_detection", "ping_pong", "output_stagnation"),
    *("state_cycle", "circuit_breaker", "bounds", "silence", "spawning"),
}


class PolicyFile(Section, frozen=True):
    """The top level of a policy file. Agent and tool names may hold `*` and `?`."""

    version: Annotated[Literal[1], Meta(description="The format of the file")] = 1
    preset: Annotated[
        Literal["default", "eager", "cautious"], Meta(description="The settings to start from")
    ] = "default"
    idle_seconds: Annotated[
        Quantity, Meta(description="How long a worker remembers a session that sends nothing")
    ] = 21_600.0
    defaults: Table = {}
    agents: dict[str, Table] = {}
    tools: dict[str, Table] = {}
    budgets: dict[str, Table] = {}


class Policy:
    """A validated policy. `rules(agent, tool)` gives the settings for one call.

    >>> policy = Policy({"defaults": {"ladder": {"stop": 5}}, "tools": {"poll*": {"exempt": True}}})
    >>> policy.rules("coder", "poll_job").exempt, policy.rules("coder", None).ladder.stop
    (True, 5)
    """

    def __init__(self, document: Mapping[str, Any] | None = None) -> None:
        self.document: Table = merge({}, document or {})
        self._file = _convert(self.document, PolicyFile, "")
        preset = files("loopwarden.schemas").joinpath("presets", f"{self._file.preset}.toml")
        self._base = merge(tomllib.loads(preset.read_text("utf-8")), self._file.defaults)
        self.idle_seconds = self._file.idle_seconds
        self.rules = lru_cache(maxsize=4096)(self._resolve)
        defaults = _as_rules(self._base, "defaults")
        self._check_overrides()
        self.budgets = _budgets(self._file.budgets)  # by id
        agents = [*self._file.agents.items()]
        meaning = [self.idle_seconds, _hashed(defaults), agents, self._tool_order()]
        meaning += [self.budgets] if self.budgets else []
        canonical = orjson.dumps(msgspec.to_builtins(meaning), option=orjson.OPT_SORT_KEYS)
        self.hash = xxhash.xxh3_64_hexdigest(canonical)[:12]

    def __reduce__(self) -> tuple[type["Policy"], tuple[Table]]:
        return Policy, (self.document,)

    def _resolve(self, agent: str | None, tool: str | None) -> Rules:
        agents = [*_matching(self._file.agents, agent)]
        layers = [*map(_own, agents), *_matching(self._file.tools, tool)]
        for table in agents:
            layers += _matching(table.get("tools", {}), tool)
        return _as_rules(merge(self._base, *layers), f"agent {agent!r} with tool {tool!r}")

    def _tool_order(self) -> list[object]:
        nested = [[*table.get("tools", {})] for table in self._file.agents.values()]
        return [*self._file.tools.items(), nested]

    def _check_overrides(self) -> None:
        """Resolve every override, so that a mistake shows on loading and not on some later call."""
        _check_tools(self._base, self._file.tools, "tools")
        for name, table in self._file.agents.items():
            place = f"agents.{name}"
            inherited = merge(self._base, *map(_own, _matching(self._file.agents, name)))
            _as_rules(merge(inherited, _own(table)), place)
            tools = _convert({"tools": table.get("tools", {})}, PolicyFile, place).tools
            _check_tools(inherited, tools, f"{place}.tools")
            for tool in (*self._file.tools, *tools):
                self._resolve(name, tool)


def load_policy(source: str | Path | None = None) -> Policy:
    """Read a TOML file, or take a preset by name. With no argument, the default policy."""
    if source is None or (source in PRESETS and not Path(source).is_file()):
        return Policy({"preset": source or "default"})
    try:
        return Policy(tomllib.loads(Path(source).read_text("utf-8-sig")))
    except OSError as error:
        presets = ", ".join(PRESETS)
        raise InvalidPolicy(f"{source}: {error.strerror} (the presets are {presets})") from None
    except UnicodeDecodeError as error:
        raise InvalidPolicy(
            f"{source}: not UTF-8 at byte {error.start}; save it as UTF-8"
        ) from None
    except (tomllib.TOMLDecodeError, InvalidPolicy, RecursionError) as error:
        raise InvalidPolicy(f"{source}: {error}") from None


def merge(*layers: Mapping[str, Any]) -> Table:
    """Lay tables over one another, key by key at every depth. Later ones win."""
    merged: Table = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, dict):
                below = merged.get(key)
                value = merge(cast(Table, below if type(below) is dict else {}), cast(Table, value))
            merged[key] = value
    return merged


def _hashed(defaults: Rules) -> Table:
    settings = msgspec.structs.asdict(defaults).items()
    return {
        key: value for key, value in settings if key in _ALWAYS_HASHED or value != type(value)()
    }


def _budgets(tables: dict[str, Table]) -> dict[str, SharedBudget]:
    if len(tables) > MAX_BUDGETS:
        raise InvalidPolicy(f"budgets: there are {len(tables)}; the limit is {MAX_BUDGETS}")
    budgets: dict[str, SharedBudget] = {}
    for name, table in sorted(tables.items()):
        if not re.fullmatch(NAME_PATTERN, name):
            raise InvalidPolicy(
                f"budgets.{name!r:.80}: expected a name of up to 40 letters, digits, `-` and `_`. "
                "To choose agents, set `agent` in its table"
            )
        budget = _convert(table, SharedBudget, f"budgets.{name}")
        budgets[budget.id(name)] = budget
    return budgets


def _own(agent: Table) -> Table:
    return {key: value for key, value in agent.items() if key != "tools"}


def _matching(overrides: dict[str, Table], name: str | None) -> Iterator[Table]:
    """Patterns in the order written, then the exact name, which therefore wins."""
    if name is not None:
        yield from (t for key, t in overrides.items() if key != name and fnmatchcase(name, key))
        if name in overrides:
            yield overrides[name]


def _check_tools(inherited: Table, tools: dict[str, Table], place: str) -> None:
    for name, table in tools.items():
        for key in session_wide_settings():
            if key in table:
                raise InvalidPolicy(
                    f"{place}.{name}.{key}: this applies to a whole session; "
                    "set it in [defaults] or for an agent"
                )
        _as_rules(merge(inherited, table), f"{place}.{name}")


def _as_rules(table: Table, place: str) -> Rules:
    return _convert(table, rules_with_tables(), place)


def _convert(table: Table, section: type[S], place: str) -> S:
    try:
        return msgspec.convert(table, section)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
    keys = re.findall(r"\.(\w+)", path)
    found: Any = table
    expected: Any = section
    for key in keys:
        found = found[key]
        expected = {field.name: field.type for field in msgspec.structs.fields(expected)}[key]
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        keys.append(unknown[1])
        problem = _unknown_key(unknown[1], expected.__struct_fields__)
    elif problem.startswith("Invalid enum value"):
        choices = get_args(get_args(expected)[0])  # of an annotated Literal
        problem += f"; expected {' or '.join(map(repr, choices))}"
    elif problem.startswith("Expected `object`") and isinstance(found, dict):
        stray = next(k for k, v in cast(Table, found).items() if not isinstance(v, dict))
        problem = f"`{stray}` needs the name of what it applies to, as in [{keys[-1]}.NAME]"
    elif not isinstance(found, dict):
        problem += f" (the value is {found!r:.80})"
    raise InvalidPolicy(f"{'.'.join(filter(None, [place, *keys]))}: {problem}")


def _unknown_key(key: str, known: tuple[str, ...]) -> str:
    if key in rules_with_tables().__struct_fields__ and "defaults" in known:
        return "this setting belongs under [defaults]"
    if key == "budgets":
        return "a budget is a table at the top of the file, as in [budgets.NAME]"
    if close := difflib.get_close_matches(key, known, n=1):
        return f"unknown key; did you mean `{close[0]}`?"
    return f"unknown key; expected one of {', '.join(known)}"

"""Turns whatever an agent passes into a window of calls that the core's loop rules can read."""

from functools import lru_cache
from typing import cast

import orjson
from msgspec.structs import replace

from ...detectors import Session
from ...detectors.processor import SessionProcessor
from ...detectors.rules import RULES
from ...detectors.rules.base import LoopRule
from ...detectors.rules.findings import Hit
from ...detectors.state.memory import Memory
from ...detectors.state.window import Call
from ...schemas.errors import InvalidPolicy
from ...schemas.events import ToolCall
from ...schemas.policy import Policy
from ...schemas.rules import Rules

_SESSION_ID = "in-process"


class _RecordOnly(Policy):
    """Keeps the window and runs no rule: a guard runs the rules, and counts hits its own way."""

    def __init__(self, window_size: int, similarity_threshold: float) -> None:
        rules_off = {rule.name: {"enabled": False} for rule in RULES}
        # A guard accepts values beyond the ranges that a policy file may have.
        self._overrides = {"window_size": window_size, "similarity_threshold": similarity_threshold}
        super().__init__(
            {"defaults": rules_off | {"progress": {"enabled": False}, "sample_size": 2000}}
        )

    def _resolve(self, agent: str | None, tool: str | None) -> Rules:
        return replace(super()._resolve(agent, tool), **self._overrides)


_policy = lru_cache(maxsize=64)(_RecordOnly)


class RecentCalls:
    """The last `size` calls. Every argument counts, and two calls with no arguments are equal."""

    def __init__(self, size: int, similarity_threshold: float = 1.0) -> None:
        self._settings = size, similarity_threshold  # not the policy, which pickles without them
        self._session = Session()

    @property
    def count(self) -> int:
        return self._session.usage.calls

    @property
    def window(self) -> list[Call]:
        return self._session.window

    def add(
        self, tool: object, args: object = None, output: object = None, state: int | None = None
    ) -> None:
        call = ToolCall(
            session_id=_SESSION_ID,
            tool=_text(tool).encode(errors="backslashreplace").decode(),
            args=_text(args),
            output=None if output is None else _text(output),
            state=state,
        )
        SessionProcessor(_policy(*self._settings), {_SESSION_ID: self._session}).process(call)

    def detect(self, rule: LoopRule, window: list[Call] | None = None) -> Hit | None:
        """What a rule finds in the window, or in the given calls instead."""
        session = self._session if window is None else Session(memory=Memory(window))
        settings = _policy(*self._settings).rules(None, None)
        return rule.detect(session, settings) if session.window else None

    def clear(self) -> None:
        self._session = Session()


def require_positive(**settings: object) -> None:
    for name, value in settings.items():
        if not isinstance(value, int) or value < 1:
            raise InvalidPolicy(f"{name} is {value!r}; expected a whole number, 1 or more")


def _text(value: object) -> str:
    if value is None or type(value) is str:
        return value or ""
    options = orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS
    try:
        return orjson.dumps(value, default=_stand_in, option=options).decode()
    except orjson.JSONEncodeError:  # a cycle, a huge number or an unsupported type of key
        return repr(value)


def _stand_in(value: object) -> object:
    if isinstance(value, set | frozenset):
        return sorted(map(repr, cast(set[object], value)))
    return repr(value)

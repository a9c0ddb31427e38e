"""Turns whatever an agent passes into a window that the core's detectors can read."""

from typing import cast

import orjson

from ...detectors.findings import Call
from ...detectors.memory import Memory
from ...detectors.progress import observe
from ...schemas import rules
from ...schemas.errors import InvalidPolicy
from ...schemas.events import ToolCall

_SAMPLE = 2000


class Recent:
    """The last `size` calls. Every argument counts, and no arguments match no arguments."""

    def __init__(self, size: int, similarity_threshold: float = 1.0) -> None:
        self.rules = rules.Rules(
            window_size=size,
            sample_size=_SAMPLE,
            similarity_threshold=similarity_threshold,
            progress=rules.Progress(enabled=False),
            exact_repeat=rules.ExactRepeat(repeats=2),
            fuzzy_repeat=rules.FuzzyRepeat(repeats=2),
            cycle_detection=rules.CycleDetection(repeats=2, max_length=10),
            ping_pong=rules.PingPong(calls=4),
            state_cycle=rules.StateCycle(visits=2),
            output_stagnation=rules.OutputStagnation(repeats=2),
        )
        self.count = 0
        self._memory = Memory()

    @property
    def window(self) -> list[Call]:
        return self._memory.window

    def add(
        self, tool: object, args: object = None, output: object = None, state: int | None = None
    ) -> None:
        call = ToolCall(
            session_id="in-process",
            tool=_text(tool).encode(errors="backslashreplace").decode(),
            args=_text(args),
            output=None if output is None else _text(output),
            state=state,
        )
        self.count += 1
        observe(self._memory, call, self.count, self.rules)

    def clear(self) -> None:
        self.count, self._memory = 0, Memory()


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
    except orjson.JSONEncodeError:  # it holds itself, a huge number or a key that JSON lacks
        return repr(value)


def _stand_in(value: object) -> object:
    if isinstance(value, set | frozenset):
        return sorted(map(repr, cast(set[object], value)))
    return repr(value)

"""The interface of exoclaw-loop-detection: an `IterationPolicy` for exoclaw."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...detectors.rules import ExactRepeat, PingPong
from .recent import RecentCalls, require_positive

log = logging.getLogger("loopwarden")


class _Loop(NamedTuple):
    reason: str
    advice: str


@dataclass
class LoopDetectionConfig:
    """The thresholds count calls in one run of repeats, or of two calls in alternation."""

    history_size: int = 30
    warning_threshold: int = 10
    critical_threshold: int = 20
    global_circuit_breaker: int = 200  # iterations of one turn, whatever they do
    detect_repeat: bool = True
    detect_ping_pong: bool = True

    def __post_init__(self) -> None:
        require_positive(history_size=self.history_size, critical_threshold=self.critical_threshold)


class LoopDetectionPolicy:
    """Ends a turn that repeats itself, in place of exoclaw's cap on iterations.

    exoclaw tells a policy only the names of the tools, so calls are compared by name unless
    `record` supplies their arguments. One policy follows one turn at a time.
    """

    def __init__(
        self,
        config: LoopDetectionConfig | None = None,
        on_warn: Callable[[str], object] | None = None,
    ) -> None:
        self.config = config or LoopDetectionConfig()
        self._on_warn = on_warn
        self._recent = RecentCalls(self.config.history_size)
        self._supplied = Counter[str]()  # calls given to `record`, not yet seen in `tools_used`
        self._progress = (0, 0)  # the iteration and the length of `tools_used`, when last asked
        self._warned = False
        self._undelivered: list[str] = []

    @property
    def warning(self) -> str | None:
        """Advice for the model, while a run of repeats is at `warning_threshold` or beyond."""
        loop = self._loop_of(self.config.warning_threshold)
        return loop.advice if loop else None

    def record(self, name: str, args: object = None) -> None:
        """Supply a call with its arguments. `should_continue` will not count it again."""
        self._supplied[name] += 1
        self._recent.add(name, args)

    def reset(self) -> None:
        """Forget the calls so far."""
        self._recent.clear()
        self._warned, self._undelivered = False, []

    async def should_continue(self, iteration: int, tools_used: Sequence[str]) -> bool:
        self._catch_up(iteration, tools_used)
        if iteration >= self.config.global_circuit_breaker:
            return False
        if self._loop_of(self.config.critical_threshold):
            return False
        warning = self.warning
        if warning and not self._warned:
            log.warning("Loop warning: %s", warning)
            self._undelivered = [warning]
            if self._on_warn:
                self._on_warn(warning)
        self._warned = warning is not None
        return True

    async def on_limit_reached(self, iteration: int, tools_used: Sequence[str]) -> str:
        """What the user reads in place of an answer."""
        if iteration >= self.config.global_circuit_breaker:
            return (
                f"I stopped after {iteration} rounds of tool calls without finishing: the circuit "
                "breaker ends a runaway turn there. A smaller task may get further."
            )
        loop = self._loop_of(2)
        cause = f" {loop.reason}." if loop else ""
        return f"I stopped because I am stuck in a loop and making no progress.{cause}"

    async def on_tool_calls(self, calls: Iterable[Any]) -> None:
        """Pass this as `AgentLoop(on_tool_calls=...)`, and calls are compared by arguments too."""
        for call in calls:
            self.record(call.name, call.arguments)

    async def on_steer(self, session_id: str) -> list[str]:
        """Pass this as `AgentLoop(on_steer=...)`, and the model reads each warning, once."""
        warnings, self._undelivered = self._undelivered, []
        return warnings

    def _catch_up(self, iteration: int, tools_used: Sequence[str]) -> None:
        last_iteration, counted = self._progress
        self._progress = (iteration, len(tools_used))
        if iteration < last_iteration or len(tools_used) < counted:
            counted = 0
            if not iteration and not tools_used:  # a new turn has begun
                self._supplied.clear()
                self.reset()
        for name in tools_used[counted:]:
            if self._supplied[name]:
                self._supplied[name] -= 1
            else:
                self._recent.add(name)

    def _loop_of(self, calls: int) -> _Loop | None:
        config, recent = self.config, self._recent
        for enabled, rule in (
            (config.detect_repeat, ExactRepeat(repeats=2)),
            (config.detect_ping_pong, PingPong(calls=4)),
        ):
            hit = recent.detect(rule) if enabled else None
            if hit and len(hit.calls) >= calls:
                return _Loop(*rule.explain(hit))
        return None

"""The interface of agent-loop-guard."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from ...detectors.rules import CycleDetection, ExactRepeat, FuzzyRepeat, OutputStagnation
from ...detectors.rules.base import LoopRule
from ...detectors.rules.findings import Hit
from ...schemas.errors import InvalidPolicy
from .recent import RecentCalls, require_positive
from .verdicts import Action, ActionConfig, Decision

_SHARE = 0.3  # of the calls it is compared with, that a call must match to be a hit
_EXACT, _FUZZY = ExactRepeat(repeats=2), FuzzyRepeat(repeats=2)
_STAGNATION, _CYCLE = OutputStagnation(repeats=2), CycleDetection(repeats=2, max_length=10)


class _Found(NamedTuple):
    rule: LoopRule
    hit: Hit
    enough: bool  # to count toward an action


class LoopGuard:
    """Picks an action from how many calls in a row were hits. Any other call resets the count.

    >>> guard = LoopGuard()
    >>> [guard.check("search", {"query": "python"}).action.name for _ in range(9)][3:]
    ['CONTINUE', 'WARN', 'WARN', 'STOP', 'STOP', 'ESCALATE']
    """

    def __init__(
        self,
        window_size: int = 10,
        similarity_threshold: float = 0.85,
        action_config: ActionConfig | None = None,
    ) -> None:
        require_positive(window_size=window_size)
        if not 0 <= similarity_threshold <= 1:
            raise InvalidPolicy(f"similarity_threshold is {similarity_threshold}; expected 0 to 1")
        self.window_size = window_size
        self.similarity_threshold = similarity_threshold
        self.action_config = action_config or ActionConfig()
        self.consecutive_hits = 0
        # A cycle shows only in its second round, so twice the window is remembered.
        self._recent = RecentCalls(2 * window_size, similarity_threshold)

    @property
    def step_count(self) -> int:
        return self._recent.count

    def check(self, tool: str, args: object = None, output: object = None) -> Decision:
        """Record a call and judge it. With `output`, stagnation is detected too."""
        self._recent.add(tool, args, output)
        found = max(self._findings(), key=lambda f: (f.enough, f.hit.confidence), default=None)
        self.consecutive_hits = self.consecutive_hits + 1 if found and found.enough else 0
        action = self.action_config.resolve_action(self.consecutive_hits)
        if found is None:
            return Decision(action, step_number=self.step_count)
        rule, hit, enough = found
        reason, advice = rule.explain(hit)
        confidence = hit.confidence if enough else min(hit.confidence, _SHARE)
        return Decision(action, reason, rule.name, confidence, self.step_count, advice)

    def reset(self) -> None:
        self._recent.clear()
        self.consecutive_hits = 0

    def _findings(self) -> Iterator[_Found]:
        detect, size = self._recent.detect, self.window_size
        calls = self._recent.window
        window = calls[-size:]
        if found := detect(_EXACT, window):
            yield _Found(_EXACT, found, len(found.calls) > _SHARE * size)
        same = [call for call in window if call.key == window[-1].key]  # in a row or not
        scattered = Hit(0.5, same) if len(same) > 1 else None
        if found := detect(_FUZZY, window) or scattered:
            yield _Found(_FUZZY, found, len(found.calls) - 1 > _SHARE * (size - 1))
        if found := detect(_STAGNATION, window):
            peers = sum(c.tool == window[-1].tool and c.result is not None for c in window)
            yield _Found(_STAGNATION, found, len(found.calls) - 1 > _SHARE * (peers - 1))
        # Tools that repeat in order are a cycle whatever their arguments, unless the
        # outputs are given and differ.
        by_tool = [replace(call, key=hash((call.tool, call.result))) for call in calls]
        for sequence in (calls, by_tool):
            found = detect(_CYCLE, sequence)
            if not (found and found.cycle_length):
                continue
            if sequence is calls or len({call.tool for call in found.calls}) > 1:
                yield _Found(_CYCLE, found, True)


Listener = Callable[[Decision], object]


class LoopGuardCallback:
    """Checks each call, and calls the listener for its action. `settings` go to `LoopGuard`."""

    def __init__(
        self,
        guard: LoopGuard | None = None,
        on_warn: Listener | None = None,
        on_stop: Listener | None = None,
        on_escalate: Listener | None = None,
        **settings: Any,
    ) -> None:
        self.guard = guard or LoopGuard(**settings)
        self._listeners = {Action.WARN: on_warn, Action.STOP: on_stop, Action.ESCALATE: on_escalate}

    def before_tool_call(self, tool: str, args: object = None, output: object = None) -> Decision:
        decision = self.guard.check(tool, args, output)
        if listener := self._listeners.get(decision.action):
            listener(decision)
        return decision

    def reset(self) -> None:
        self.guard.reset()

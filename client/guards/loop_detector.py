"""A minimal detector over actions and state fingerprints."""

import sys
from collections.abc import Hashable

from ...detectors.rules import StateCycle
from ...detectors.state.window import trailing_period
from .recent import RecentCalls, require_positive


class LoopDetector:
    """Remembers every step, since a state may come back after any number of them.

    >>> detector = LoopDetector()
    >>> for action, place in [("north", (0, 1)), ("east", (1, 1)), ("west", (0, 1))]:
    ...     detector.add_action(action, place)
    >>> detector.detect_repetition_loop(), detector.detect_state_cycle()
    (False, 2)
    """

    def __init__(self, max_repetitions: int = 3, window_size: int = 5) -> None:
        require_positive(max_repetitions=max_repetitions, window_size=window_size)
        self.max_repetitions = max_repetitions
        self.window_size = window_size
        self.action_history: list[str] = []
        self.state_fingerprints: list[Hashable] = []
        self._numbers: dict[Hashable, int] = {}  # equal fingerprints get the same number
        self._steps = RecentCalls(sys.maxsize)

    def add_action(self, action: str, state_fingerprint: Hashable) -> None:
        number = self._numbers.setdefault(state_fingerprint, len(self._numbers))
        self._steps.add(action, state=number)
        self.action_history.append(action)
        self.state_fingerprints.append(state_fingerprint)

    def detect_repetition_loop(self) -> bool:
        """Whether the window holds one action `max_repetitions` times in a row."""
        window, run = self._steps.window[-self.window_size :], self.max_repetitions
        stretches = (window[start : start + run] for start in range(len(window) - run + 1))
        return any(len(trailing_period(stretch, 1)) == run for stretch in stretches)

    def detect_state_cycle(self) -> int:
        """How many steps ago the current state was last seen, or 0 if it is new."""
        hit = self._steps.detect(StateCycle(visits=2))
        return (hit and hit.cycle_length) or 0

    def should_terminate(self) -> bool:
        return self.detect_repetition_loop() or self.detect_state_cycle() > 0

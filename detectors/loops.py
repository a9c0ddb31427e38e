"""Runs the loop detectors on a call. The highest confidence wins."""

from collections.abc import Iterator
from typing import Protocol

from ..schemas.rules import Rule, Rules
from . import cycle_detection, exact_repeat, fuzzy_repeat, output_stagnation, ping_pong, state_cycle
from .findings import Finding, Hit, Window


class Detector(Protocol):
    """A module of this package, named as its strategy and its policy table are."""

    def detect(self, window: Window, rules: Rules) -> Hit | None: ...

    def explain(self, hit: Hit) -> tuple[str, str]:
        """The reason, for an operator, and the advice, for the model."""
        ...


DETECTORS: dict[str, Detector] = {
    "exact_repeat": exact_repeat,
    "output_stagnation": output_stagnation,
    "ping_pong": ping_pong,
    "cycle_detection": cycle_detection,
    "fuzzy_repeat": fuzzy_repeat,
    "state_cycle": state_cycle,
}


def hits(window: Window, rules: Rules, shadow: bool = False) -> Iterator[tuple[str, Hit]]:
    """What the enforced detectors, or those in shadow mode, make of the last call."""
    call = window[-1]
    # Repetition is a loop only if it gains nothing. A state speaks for itself.
    if call.gain == "nothing":
        names = DETECTORS
    else:
        names = ("state_cycle",) if call.state is not None and not call.spared else ()
    for name in names:
        rule: Rule = getattr(rules, name)
        runs = rule.enabled and (rules.shadow or rule.shadow) == shadow
        if runs and (hit := DETECTORS[name].detect(window, rules)):
            yield name, hit


def strongest(window: Window, rules: Rules, shadow: bool = False) -> Finding | None:
    found = max(hits(window, rules, shadow), key=lambda pair: pair[1].confidence, default=None)
    if found is None:
        return None
    name, hit = found
    reason, advice = DETECTORS[name].explain(hit)
    return Finding(name, round(hit.confidence, 3), reason, advice, hit.calls, hit.cycle_length)


def any_in_shadow(rules: Rules) -> bool:
    return (
        rules.shadow
        or rules.exact_repeat.shadow
        or rules.output_stagnation.shadow
        or rules.ping_pong.shadow
        or rules.cycle_detection.shadow
        or rules.fuzzy_repeat.shadow
        or rules.state_cycle.shadow
    )

"""The rules that count rather than compare: bounds, the circuit breaker, spawning and silence."""

from collections.abc import Iterator
from typing import NamedTuple

from ..schemas.bounds import Bounds
from ..schemas.decisions import Action
from ..schemas.rules import Rules, Silence, Spawning
from . import circuit_breaker
from .bounds import UNDECLARED, inherited, reached
from .findings import Finding
from .meter import Meter
from .session import Session


class Verdict(NamedTuple):
    """The level that one rule calls for."""

    action: Action
    finding: Finding
    shadow: bool = False


def stage_bounds(session: Session, rules: Rules) -> Bounds:
    """The session's bounds before any `resume`."""
    return inherited(session.declared or Bounds(), rules.bounds.limits)


def bounds_in_force(session: Session, rules: Rules) -> Bounds:
    return inherited(session.granted or Bounds(), stage_bounds(session, rules))


def any_near(session: Session, rules: Rules) -> bool:
    """A quick test that spares most calls from `verdicts`."""
    budget, breaker = rules.bounds, rules.circuit_breaker
    return bool(
        session.turn_calls >= breaker.max_calls * breaker.warn_at
        or session.declared is not None
        or session.granted is not None
        or session.meter.descendants
        or budget.required
        or budget.max_iterations
        or budget.max_seconds
        or budget.max_cost_usd
        or budget.max_tokens
    )


def verdicts(session: Session, rules: Rules) -> Iterator[Verdict]:
    """What each limit that is near or reached calls for."""
    budget, breaker = rules.bounds, rules.circuit_breaker
    if budget.enabled:
        shadow = rules.shadow or budget.shadow
        bounds, usage = bounds_in_force(session, rules), session.usage
        if budget.required and not (session.declared or session.granted is not None):
            yield Verdict("stop", UNDECLARED, shadow)
        elif finding := reached(bounds, usage):
            yield Verdict("stop", finding, shadow)
        elif finding := reached(bounds, usage, budget.warn_at):
            yield Verdict("warn", finding, shadow)
    if breaker.enabled:
        shadow = rules.shadow or breaker.shadow
        if finding := circuit_breaker.detect(session.turn_calls, breaker):
            yield Verdict("stop", finding, shadow)
        elif finding := circuit_breaker.detect(session.turn_calls, breaker, breaker.warn_at):
            yield Verdict("warn", finding, shadow)
    if rules.spawning.enabled and (finding := _spawning(session.meter, rules.spawning)):
        yield Verdict("stop", finding, rules.shadow or rules.spawning.shadow)


def silence_steps(settings: Silence) -> list[tuple[float, Action]]:
    """After how many seconds of silence each action is due."""
    warn, escalate = settings.warn_seconds, settings.escalate_seconds
    steps: list[tuple[float | None, Action]] = [
        (warn, "warn"),
        (escalate or (warn and 2 * warn), "escalate"),
    ]
    return [(seconds, action) for seconds, action in steps if seconds and settings.enabled]


def silence(seconds: float, rules: Rules) -> Iterator[Verdict]:
    for due, action in silence_steps(rules.silence):
        if seconds >= due:
            finding = Finding(
                "silence",
                1.0,
                f"Silence: no event for {due:g} s",
                f"Nothing has been heard from you for {due:g} s. If a tool is hanging, cancel it.",
            )
            yield Verdict(action, finding, rules.shadow or rules.silence.shadow)


def _spawning(meter: Meter, settings: Spawning) -> Finding | None:
    if meter.descendants > settings.max_descendants:
        excess = f"{meter.descendants} descendants, of at most {settings.max_descendants}"
    elif meter.depth > settings.max_depth:
        excess = f"{meter.depth} generations of descendants, of at most {settings.max_depth}"
    else:
        return None
    advice = f"You have {excess}. Start no more agents."
    return Finding("runaway_spawning", 1.0, f"Runaway spawning: {excess}", advice)

"""The settings that apply to one call, once a policy's overrides have been resolved."""

from typing import Annotated

from msgspec import Meta, Struct

from .bounds import Bounds, Limit, Quantity


def _doc(text: str) -> Meta:
    return Meta(description=text)


Hits = Annotated[int, Meta(ge=1, le=1_000_000)]
Calls = Annotated[int, Meta(ge=2, le=1000)]
Share = Annotated[float, Meta(gt=0, le=1)]


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of a policy file."""


class Ladder(Section, frozen=True):
    """How many consecutive hits lead to each action."""

    warn: Annotated[Hits, _doc("Hits that bring a warning")] = 3
    stop: Annotated[Hits, _doc("Hits that bring a stop")] = 7
    escalate: Annotated[Hits, _doc("Hits that bring an escalation")] = 10
    forgive: Annotated[Hits, _doc("Hits that one call of progress takes back")] = 2

    def __post_init__(self) -> None:
        if not self.warn <= self.stop <= self.escalate:
            raise ValueError(
                "expected warn <= stop <= escalate, "
                f"got {self.warn}, {self.stop} and {self.escalate}"
            )


class Progress(Section, frozen=True):
    """What counts as learning something."""

    enabled: Annotated[bool, _doc("Off: any repetition is a hit, whatever it returned")] = True
    pace_seconds: Annotated[Quantity, _doc("A gap that starts the evidence afresh")] = 150.0
    parallel_seconds: Annotated[Quantity, _doc("Calls closer than this are one batch")] = 0.25


class Rule(Section, frozen=True):
    """The switches that every rule has."""

    enabled: Annotated[bool, _doc("Whether the rule runs")] = True
    shadow: Annotated[bool, _doc("Send its decisions to the shadow topic only")] = False


class ExactRepeat(Rule, frozen=True):
    """The same call, again and again."""

    repeats: Annotated[Calls, _doc("Identical calls in a row that make a hit")] = 2


class FuzzyRepeat(Rule, frozen=True):
    """Nearly the same call, again and again."""

    repeats: Annotated[Calls, _doc("Similar calls that make a hit")] = 2


class CycleDetection(Rule, frozen=True):
    """A sequence of calls that comes round again."""

    repeats: Annotated[Calls, _doc("Rounds that make a hit")] = 2
    max_length: Annotated[Calls, _doc("The longest cycle, in calls")] = 10


class PingPong(Rule, frozen=True):
    """Two calls in alternation."""

    calls: Annotated[int, Meta(ge=3, le=1000), _doc("Alternating calls that make a hit")] = 4


class OutputStagnation(Rule, frozen=True):
    """Calls that return nothing new."""

    repeats: Annotated[Calls, _doc("Calls with the same result that make a hit")] = 2


class StateCycle(Rule, frozen=True):
    """A state that the agent has been in before."""

    visits: Annotated[Calls, _doc("Visits to one state that make a hit")] = 2


class CircuitBreaker(Rule, frozen=True):
    """A cap on calls, whatever they do."""

    max_calls: Annotated[Limit, _doc("Calls since the last user turn that bring a stop")] = 2000
    warn_at: Annotated[Share, _doc("The share of `max_calls` that brings a warning")] = 0.9


class Budget(Rule, frozen=True):
    """Bounds for sessions that do not declare their own."""

    max_iterations: Annotated[Limit | None, _doc("Checkpoints, or calls without them")] = None
    max_seconds: Annotated[Quantity | None, _doc("Seconds since the first event")] = None
    max_cost_usd: Annotated[Quantity | None, _doc("Dollars, descendants included")] = None
    max_tokens: Annotated[Limit | None, _doc("Tokens, descendants included")] = None
    warn_at: Annotated[Share, _doc("The share of a bound that brings a warning")] = 0.8
    required: Annotated[bool, _doc("Stop a session that declares no bound")] = False

    @property
    def limits(self) -> Bounds:
        return Bounds(self.max_iterations, self.max_seconds, self.max_cost_usd, self.max_tokens)


class Silence(Rule, frozen=True):
    """A session that has stopped sending events without ending."""

    warn_seconds: Annotated[Quantity | None, _doc("Silence that brings a warning")] = None
    escalate_seconds: Annotated[
        Quantity | None, _doc("Silence that brings an escalation; twice `warn_seconds` if unset")
    ] = None

    def __post_init__(self) -> None:
        if (self.warn_seconds or 0) > (self.escalate_seconds or float("inf")):
            raise ValueError("expected warn_seconds <= escalate_seconds")


class Spawning(Rule, frozen=True):
    """A session whose descendants multiply. Needs the fleet app."""

    max_descendants: Annotated[Limit, _doc("Descendants that a session may have")] = 500
    max_depth: Annotated[Limit, _doc("Generations that a session may have below it")] = 8


class Rules(Section, frozen=True):
    """Everything that can be set in `[defaults]`, by agent or by tool."""

    shadow: Annotated[bool, _doc("Send every decision to the shadow topic only")] = False
    exempt: Annotated[bool, _doc("Hide the calls from the loop detectors; bounds apply")] = False
    window_size: Annotated[Calls, _doc("Calls that a session remembers")] = 20
    sample_size: Annotated[
        int, Meta(ge=16, le=65_536), _doc("Bytes of a call's text that are kept to compare")
    ] = 96
    similarity_threshold: Annotated[Share, _doc("How alike two texts must be to match")] = 0.85
    ignore_args: Annotated[
        tuple[str, ...], _doc("Arguments that are no part of what a call does")
    ] = (
        *("explanation", "intent", "justification", "purpose", "rationale", "reason", "reasoning"),
        *("thinking", "thought", "thoughts", "why"),
        *("idempotency_key", "nonce", "request_id", "tool_call_id", "trace_id"),
    )
    ladder: Ladder = Ladder()
    progress: Progress = Progress()
    exact_repeat: ExactRepeat = ExactRepeat()
    fuzzy_repeat: FuzzyRepeat = FuzzyRepeat()
    cycle_detection: CycleDetection = CycleDetection()
    ping_pong: PingPong = PingPong()
    output_stagnation: OutputStagnation = OutputStagnation()
    state_cycle: StateCycle = StateCycle()
    circuit_breaker: CircuitBreaker = CircuitBreaker()
    bounds: Budget = Budget()
    silence: Silence = Silence()
    spawning: Spawning = Spawning()

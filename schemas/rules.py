"""The settings that apply to one call, once a policy's overrides have been resolved."""

from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct

from .bounds import Quantity

AT_MOST = "x-at-most"  # in the JSON Schema of a setting, the one that it must not exceed


def doc(text: str, at_most: str | None = None) -> Meta:
    """Describes a setting. `at_most` names another of the same rule that it must not exceed."""
    return Meta(description=text, extra_json_schema={AT_MOST: at_most} if at_most else None)


Hits = Annotated[int, Meta(ge=1, le=1_000_000)]
Calls = Annotated[int, Meta(ge=2, le=1000)]
Share = Annotated[float, Meta(gt=0, le=1)]


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of a policy file."""


class Ladder(Section, frozen=True):
    """How many consecutive hits lead to each action."""

    warn: Annotated[Hits, doc("Hits that bring a warning")] = 3
    stop: Annotated[Hits, doc("Hits that bring a stop")] = 7
    escalate: Annotated[Hits, doc("Hits that bring an escalation")] = 10
    forgive: Annotated[Hits, doc("Hits that one call of progress takes back")] = 2

    def __post_init__(self) -> None:
        if not self.warn <= self.stop <= self.escalate:
            raise ValueError(
                "expected warn <= stop <= escalate, "
                f"got {self.warn}, {self.stop} and {self.escalate}"
            )


class Progress(Section, frozen=True):
    """What counts as learning something."""

    enabled: Annotated[bool, doc("Off: any repetition is a hit, whatever it returned")] = True
    pace_seconds: Annotated[Quantity, doc("A gap that starts the evidence afresh")] = 150.0
    parallel_seconds: Annotated[Quantity, doc("Calls closer than this are one batch")] = 0.25


class RuleSettings(Section, frozen=True):
    """The switches that every rule has."""

    enabled: Annotated[bool, doc("Whether the rule runs")] = True
    shadow: Annotated[bool, doc("Send its decisions to the shadow topic only")] = False


class Rules(Section, frozen=True):
    """Everything that can be set in `[defaults]`, by agent or by tool."""

    shadow: Annotated[bool, doc("Send every decision to the shadow topic only")] = False
    exempt: Annotated[bool, doc("Hide the calls from the loop detectors; bounds apply")] = False
    window_size: Annotated[Calls, doc("Calls that a session remembers")] = 20
    sample_size: Annotated[
        int, Meta(ge=16, le=65_536), doc("Bytes of a call's text that are kept to compare")
    ] = 96
    similarity_threshold: Annotated[Share, doc("How alike two texts must be to match")] = 0.85
    ignore_args: Annotated[
        tuple[str, ...], doc("Arguments that are no part of what a call does")
    ] = (
        *("explanation", "intent", "justification", "purpose", "rationale", "reason", "reasoning"),
        *("thinking", "thought", "thoughts", "why"),
        *("idempotency_key", "nonce", "request_id", "tool_call_id", "trace_id"),
    )
    ladder: Ladder = Ladder()
    progress: Progress = Progress()

    if TYPE_CHECKING:

        def __getattr__(self, rule: str) -> Any:
            """The table of a rule: see `rule_tables.py`."""

"""What Loopwarden tells an orchestrator, as it appears on the control and shadow topics."""

from typing import Literal

from msgspec import Struct

from .events import Labels

Action = Literal["continue", "warn", "stop", "escalate"]
RANK: dict[Action, int] = {"continue": 0, "warn": 1, "stop": 2, "escalate": 3}

# A decision's Kafka header: the log's time for the event that caused it, in milliseconds as text.
CAUSED_AT_HEADER = "caused_at"


class Evidence(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The calls behind a decision."""

    seqs: tuple[int, ...]
    tool: str | None = None
    cycle_length: int | None = None


class Decision(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A change in a session's level, or in the fleet's. Receivers drop duplicates by `id`."""

    v: Literal[1]
    id: str
    scope: Literal["session", "fleet"]
    session_id: str
    agent: str | None
    seq: int
    action: Action
    strategy: str
    confidence: float
    reason: str
    advice: str
    evidence: Evidence
    policy: str
    ts: float | None = None  # that of the event that caused it
    parent_session_id: str | None = None
    labels: Labels | None = None
    shadow: bool = False
    run_id: str | None = None  # which run of the session; release 0.1.0 sent none

    @property
    def halts(self) -> bool:
        """Whether the session should not go on."""
        return self.scope == "session" and self.action in ("stop", "escalate")

    @property
    def is_kill(self) -> bool:
        """Whether it halts the session for a reason other than success."""
        return self.halts and self.strategy != "contract_met"

    @property
    def until_pardoned(self) -> bool:
        """Whether it halts the session's later runs too, as an operator's stop does."""
        return self.halts and self.strategy == "operator" and self.run_id is not None

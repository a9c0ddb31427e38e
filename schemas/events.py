"""Everything that can change a decision, as it appears on the events topic."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import fields

from .bounds import Bounds, Contract, Quantity

LAST_TS = 4_102_444_800  # 2100-01-01; a larger number is milliseconds or a mistake
ORIGIN_PREFIX = "origin:"  # starts the `id` that a worker gives an event it republishes
WHOLE_FLEET = "*"  # the `session_id` of holds and fleet decisions
PROBE_PREFIX = "loopwarden-probe/"  # starts the `session_id` of a probe
PROXY_LABEL = "loopwarden.proxy"  # of a run whose stop a proxy enforces, with no `session_end`
MAX_LABELS = 32
MAX_COUNT, MAX_USD = 2**53, 1e12  # that an event may carry

SessionId = Annotated[str, Meta(min_length=1, max_length=512)]
Name = Annotated[str, Meta(min_length=1, max_length=256)]
RunId = Annotated[str, Meta(min_length=1, max_length=128)]
Note = Annotated[str, Meta(max_length=1000)]
Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]
Money = Annotated[float, Meta(ge=0, le=MAX_USD)]
Timestamp = Annotated[float, Meta(ge=0, le=LAST_TS)]
LabelName = Annotated[str, Meta(max_length=64)]
LabelValue = Annotated[str, Meta(max_length=256)] | bool | int | float
Verdict = Literal["right", "wrong"]
Labels = Annotated[dict[LabelName, LabelValue], Meta(max_length=MAX_LABELS)]


class Event(Struct, kw_only=True, omit_defaults=True, tag_field="type", gc=False):
    """The fields that every event has."""

    session_id: SessionId
    v: Literal[1] = 1
    id: SessionId | None = None
    seq: Count | None = None
    ts: Timestamp | None = None
    agent: Name | None = None
    parent_session_id: SessionId | None = None
    labels: Labels | None = None
    run_id: RunId | None = None


class ToolCall(Event, kw_only=True, tag="tool_call"):
    """One call and its result. Absent or null `args`, `output` and `state` are unknown."""

    tool: Name
    args: Any = None
    output: Any = None
    status: Literal["ok", "error"] | None = None
    state: Any = None
    cost_usd: Money | None = None
    tokens: Count | None = None


class ModelTurn(Event, kw_only=True, tag="model_turn"):
    """One reply of a model, or its failure. It comes before the calls that the reply asks for.

    `text` is the visible text and then the reasoning, or the error's text; absent or null, it is
    unknown. `input_tokens` includes the cached ones. `tokens` is the total, if that is not the sum
    of input and output. The reply's calls must not report its cost or tokens again.
    """

    text: Any = None
    status: Literal["ok", "error"] | None = None
    model: Name | None = None
    provider: Name | None = None
    input_tokens: Count | None = None
    cached_input_tokens: Count | None = None
    output_tokens: Count | None = None
    tokens: Count | None = None
    cost_usd: Money | None = None

    @property
    def total_tokens(self) -> int | None:
        """None if the event says nothing of tokens."""
        if self.tokens is None and (self.input_tokens, self.output_tokens) != (None, None):
            return (self.input_tokens or 0) + (self.output_tokens or 0)
        return self.tokens


class UserTurn(Event, kw_only=True, tag="user_turn"):
    """A person spoke: loop evidence starts afresh, budgets do not."""


class SessionStart(Event, kw_only=True, tag="session_start"):
    """Declares limits and what success is.

    A contract, or `checkpoints`, announces that checkpoints will follow: calls before the first
    are not counted as iterations.
    """

    bounds: Bounds | None = None
    contract: Contract | None = None
    checkpoints: bool = False


class Checkpoint(Event, kw_only=True, tag="checkpoint"):
    """One iteration of an outer loop ended. Cost and tokens include those of its calls."""

    iteration: Count | None = None
    input: Any = None
    output: Any = None
    ok: bool | None = None
    metrics: dict[str, float] | None = None
    cost_usd: Money | None = None
    tokens: Count | None = None


class Resume(Event, kw_only=True, tag="resume"):
    """Carry on after a bound. `bounds` is the further allowance, counted from now."""

    bounds: Bounds | None = None


class Pardon(Event, kw_only=True, tag="pardon"):
    """An operator says that what the session is doing is intentional."""

    reason: Note | None = None


class SessionEnd(Event, kw_only=True, tag="session_end"):
    """The run ended. `stopped` confirms a kill."""

    outcome: Literal["success", "failure", "stopped"] | None = None


class Stop(Event, kw_only=True, tag="stop"):
    """Stop this session: an operator says so, or its parent was stopped."""

    reason: Note | None = None
    by: Literal["operator", "parent"] = "operator"


class Tick(Event, kw_only=True, tag="tick"):
    """Time has passed. A worker sends one when a session's deadline falls due."""


class Family(Event, kw_only=True, tag="family"):
    """Running totals over all of a session's descendants, sent by the fleet app."""

    descendants: Count = 0
    depth: Count = 0
    cost_usd: Money = 0.0
    tokens: Count = 0


class BudgetScope(Struct, frozen=True, gc=False):
    """One cap of a budget across sessions, in one period."""

    budget: Name  # its id
    value: Annotated[str, Meta(max_length=64)]  # of its label, or the agent
    until: Timestamp  # the end of the period


class Hold(Event, kw_only=True, tag="hold"):
    """Hold back stops in the partition that this is written to, or cease to.

    `outage` holds the loop stops caused by `tool`, `cap` those of every session but its
    `permits`, and `pause` every stop that no person asked for. With `seconds`, the hold lapses
    unless it is sent again. With `failures_only`, an outage holds only loops of failed calls.

    Two kinds hold back spending instead. `budget` brings the sessions of `scope` to `level`, since
    its cap of `usd` is near or reached. `extension` is an operator adding `usd` to that cap.
    """

    kind: Literal["outage", "cap", "pause", "budget", "extension"]
    active: bool = True
    tool: Name | None = None
    seconds: Quantity | None = None
    permits: Annotated[tuple[SessionId, ...], Meta(max_length=1000)] = ()
    failures_only: bool = False
    scope: BudgetScope | None = None
    level: Literal["warn", "stop"] = "stop"
    usd: Money = 0.0

    def __post_init__(self) -> None:
        if (self.kind == "outage") != (self.tool is not None):
            raise ValueError("an `outage` hold needs a `tool`, and no other kind takes one")
        if (self.kind in ("budget", "extension")) != (self.scope is not None):
            raise ValueError("`budget` and `extension` holds need a `scope`; no other takes one")


class Probe(Event, kw_only=True, tag="probe"):
    """Asks a worker for a sign of life, which is a `continue`. It belongs to no run."""

    # With the id of a real session, its answer would lift that session's stop.
    session_id: Annotated[str, Meta(pattern=f"^{PROBE_PREFIX}", max_length=512)]


class Review(Event, kw_only=True, tag="review"):
    """A person says whether a stop, or one in shadow mode, was right. It lifts no stop.

    Of several reviews of one stop, the last holds.
    """

    decision_id: SessionId
    verdict: Verdict
    reason: Note | None = None
    stopped_at: Timestamp | None = None  # the log's time for the stop's cause, which dates the run


EVENT_TYPES: dict[str, type[Event]] = {
    str(kind.__struct_config__.tag): kind
    for kind in (
        *(ToolCall, ModelTurn, UserTurn, SessionStart, Checkpoint, Resume, Pardon, SessionEnd),
        *(Stop, Tick, Family, Hold, Probe, Review),
    )
}

# By type, the fields that hold any JSON from the agent. Clients redact and clip each of them.
CONTENT_FIELDS: dict[type[Event], tuple[str, ...]] = {
    kind: tuple(field.name for field in fields(kind) if field.type is Any)
    for kind in EVENT_TYPES.values()
}

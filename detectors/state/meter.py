"""Adds up what a session uses, so that nothing counts twice."""

from msgspec import Struct

from ...schemas.events import Checkpoint, Family

_JUMP_SECONDS = 300.0  # a longer step in `ts` may be a wrong clock, so it needs support
_LONGEST_GAP_SECONDS = 24 * 3600.0  # and one longer than this is taken for a wrong clock
_STEPS_TO_BE_FED = 3  # calls and model turns, by which a run that reports its spend has done so


class Usage(Struct, array_like=True, gc=False):
    """What a loop has used so far."""

    iterations: int = 0
    seconds: float = 0.0
    cost_usd: float = 0.0
    tokens: int = 0
    calls: int = 0


class Meter(Struct, array_like=True, gc=False):
    """A session's running totals."""

    calls: int = 0
    checkpoints: int | None = None  # None while calls are the iterations
    seconds: float = 0.0
    cost_usd: float = 0.0  # up to the last checkpoint
    tokens: int = 0
    open_cost_usd: float = 0.0  # of the calls since the last checkpoint
    open_tokens: int = 0
    family_cost_usd: float = 0.0
    family_tokens: int = 0
    descendants: int = 0
    depth: int = 0
    # When `seconds` was zero, by the agent's clock and by the log's. The two are never compared.
    zero_ts: float | None = None
    zero_at: float | None = None
    jumped: bool = False  # the last `ts` was far ahead of `seconds`
    turns: int = 0  # replies of a model
    has_cost: bool = False  # an event has given a cost, even one of zero
    feeds_checked: bool = False  # bounds that nothing feeds have been looked for

    @property
    def usage(self) -> Usage:
        return Usage(
            self.calls if self.checkpoints is None else self.checkpoints,
            self.seconds,
            self.cost_usd + self.open_cost_usd + self.family_cost_usd,
            self.tokens + self.open_tokens + self.family_tokens,
            self.calls,
        )

    @property
    def should_be_fed(self) -> bool:
        """Whether the run has come so far that it will report no cost if it has reported none."""
        if self.checkpoints is None:
            return self.calls + self.turns >= _STEPS_TO_BE_FED
        return self.checkpoints > 0

    def add_spend(self, cost: float | None, tokens: int | None) -> tuple[float, int]:
        """Add the cost and tokens of a call or a model turn, and return them."""
        self.has_cost |= cost is not None
        cost, tokens = cost or 0.0, tokens or 0
        self.open_cost_usd += cost
        self.open_tokens += tokens
        return cost, tokens

    def add_checkpoint(self, event: Checkpoint) -> tuple[float, int]:
        """Count an iteration, and return the cost and tokens that its calls had not reported."""
        cost = max(event.cost_usd or 0.0, self.open_cost_usd)
        tokens = max(event.tokens or 0, self.open_tokens)
        unreported = cost - self.open_cost_usd, tokens - self.open_tokens
        self.has_cost |= event.cost_usd is not None
        self.checkpoints = (self.checkpoints or 0) + 1
        self.cost_usd += cost
        self.tokens += tokens
        self.open_cost_usd, self.open_tokens = 0.0, 0
        return unreported

    def add_family(self, event: Family) -> None:
        """The totals are absolute, so one that comes late or twice changes nothing."""
        self.family_cost_usd = max(self.family_cost_usd, event.cost_usd)
        self.family_tokens = max(self.family_tokens, event.tokens)
        self.descendants = max(self.descendants, event.descendants)
        self.depth = max(self.depth, event.depth)

    def advance(self, ts: float, logged_at: float | None) -> None:
        """Count time by the agent's clock, unless that jumps ahead.

        The log's time then says how much has passed. A file has none, so there a jump counts once
        the next event agrees with it.
        """
        if self.zero_ts is None:
            self.zero_ts = ts - self.seconds
            return
        step = ts - self.zero_ts - self.seconds
        agrees, self.jumped = self.jumped, step > _JUMP_SECONDS
        if not self.jumped:
            if step > 0:
                self.seconds = ts - self.zero_ts
        elif logged_at is not None:
            self.tick(logged_at)
        elif agrees and step < _LONGEST_GAP_SECONDS:
            self.seconds = ts - self.zero_ts
        elif agrees:
            self.zero_ts = self.zero_at = ts - self.seconds
            self.jumped = False

    def tick(self, at: float) -> None:
        if self.zero_at is not None:
            self.seconds = max(self.seconds, at - self.zero_at)

    def restart_clocks(self, at: float | None) -> None:
        """Time spent stopped is not charged."""
        self.zero_ts = None
        self.zero_at = None if at is None or self.zero_at is None else at - self.seconds

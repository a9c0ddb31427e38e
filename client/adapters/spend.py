"""Counts a reply's cost once, though both an adapter and the user's own code may report it."""

from msgspec.structs import replace

from ...schemas.events import ModelTurn
from ..pricing import Prices

_ROUNDING_USD = 1e-9


class GivenSpend:
    """What `Run.replied` was given, until it is known which turn that belongs to."""

    def __init__(self, prices: Prices) -> None:
        self._prices = prices
        self._tokens, self._cost_usd = 0, 0.0
        self._turn: ModelTurn | None = None  # the last, while nothing has been given for it

    def add(self, tokens: int, cost_usd: float) -> None:
        self._tokens += tokens
        self._cost_usd += cost_usd

    def put_on(self, turn: ModelTurn) -> ModelTurn:
        """What was given just before a turn takes the place of the turn's own figures."""
        tokens, cost_usd = self._take()
        self._turn = None if tokens or cost_usd else replace(turn, text=None)
        return replace(turn, tokens=tokens or turn.tokens, cost_usd=cost_usd or turn.cost_usd)

    def uncounted(self) -> tuple[int | None, float | None]:
        """Of what was given after a turn, the tokens and cost that the turn did not have."""
        tokens, cost_usd = self._take()
        if self._turn and (tokens or cost_usd):
            turn, self._turn = self._prices.priced(self._turn), None
            tokens -= turn.total_tokens or 0
            cost_usd -= turn.cost_usd or 0.0
        return tokens if tokens > 0 else None, cost_usd if cost_usd > _ROUNDING_USD else None

    def _take(self) -> tuple[int, float]:
        taken, self._tokens, self._cost_usd = (self._tokens, self._cost_usd), 0, 0.0
        return taken

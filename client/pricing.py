"""Gives a model turn its cost, from the user's own prices or from the table of `genai-prices`."""

import logging
import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, Annotated, NamedTuple, Self, TypeVar

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from ..schemas.errors import LoopwardenError
from ..schemas.events import MAX_USD, Event, ModelTurn
from .extras import MissingExtra, require_extra

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

log = logging.getLogger(__name__)

E = TypeVar("E", bound=Event)
Dollars = Annotated[float, Meta(ge=0, le=1e9)]

# What an event must give for each bound to count it.
BOUND_INPUTS = {
    "max_cost_usd": "a cost, or tokens of a model with a price",
    "max_tokens": "any tokens",
}

_MODELS_REMEMBERED = 1000
_EXAMPLE = '"my-model" = { input = 0.5, cached_input = 0.05, output = 2.0 }'

# A child that is forked during an import could never finish that import, so a fork waits for it.
_loading = RLock()


class InvalidPrices(LoopwardenError, ValueError):
    """A file of prices that cannot be read, or has a misspelt key or a bad value."""


class Tokens(NamedTuple):
    input: int  # with the cached ones
    cached: int
    output: int


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """Dollars for a million tokens."""

    input: Dollars
    output: Dollars
    cached_input: Dollars | None = None

    def cost(self, tokens: Tokens, _ts: float | None) -> float:
        cached = self.input if self.cached_input is None else self.cached_input
        fresh = tokens.input - tokens.cached
        return (fresh * self.input + tokens.cached * cached + tokens.output * self.output) / 1e6


Cost = Callable[[Tokens, float | None], float]


class Prices:
    """Prices model turns, offline. Any thread may use it.

    >>> turn = ModelTurn(session_id="s", model="gpt-4o", input_tokens=1000, output_tokens=100)
    >>> Prices().priced(turn).cost_usd
    0.0035
    """

    def __init__(self, overrides: Mapping[str, Price] | None = None) -> None:
        self._given = overrides
        # Exact names come first, then patterns in the order given.
        entries = sorted((overrides or {}).items(), key=lambda entry: "*" in entry[0])
        self._overrides = [(_pattern(name), price) for name, price in entries]
        self._find = lru_cache(_MODELS_REMEMBERED)(self._look_up)
        self._unpriced: dict[str, object] = {}  # each use is one step, so it needs no lock

    @classmethod
    def load(cls, path: str | Path | None = None) -> Self:
        """With the overrides in the TOML file `path`, by default that of `LOOPWARDEN_PRICES`."""
        source = path or os.environ.get("LOOPWARDEN_PRICES")
        if not source:
            return cls()
        place = str(source) if path else f"{source} (from LOOPWARDEN_PRICES)"
        try:
            entries = tomllib.loads(Path(source).read_text("utf-8-sig"))
        except OSError as error:
            raise InvalidPrices(f"{place}: cannot read the prices: {error.strerror}") from error
        except (ValueError, RecursionError) as error:
            raise InvalidPrices(f"{place}: not valid TOML: {error}") from error
        return cls({name: _price(place, name, entry) for name, entry in entries.items()})

    @property
    def unpriced(self) -> tuple[str, ...]:
        """The first thousand models that were met and have no price."""
        return tuple(self._unpriced)

    def __reduce__(self) -> tuple[type[Self], tuple[Mapping[str, Price] | None]]:
        return type(self), (self._given,)

    def priced(self, event: E, *, warn: bool = True) -> E:
        """A copy with `cost_usd`, of a model turn that lacks only that. Otherwise `event`."""
        if not isinstance(event, ModelTurn) or event.cost_usd is not None or not event.model:
            return event
        try:
            if event.total_tokens is None:
                return event
            if cost := self._find(event.model, event.provider):
                return replace(event, cost_usd=min(cost(_split(event), event.ts), MAX_USD))
            cause = "it is not in the table"
        except MissingExtra as error:
            cause = str(error)
        except Exception as error:  # an agent must not fail because its price cannot be found
            cause = repr(error)
        if warn:
            self._report(str(event.model), cause)
        return event

    def _look_up(self, model: str, provider: str | None) -> Cost | None:
        names = [name for _, name in _without_prefixes(model)]
        if provider:
            names += [f"{provider}/{name}" for name in names]
        for pattern, price in self._overrides:
            if any(map(pattern.fullmatch, names)):
                return price.cost
        return _listed_cost(model.lower(), provider)

    def _report(self, model: str, cause: str) -> None:
        full, first = len(self._unpriced) >= _MODELS_REMEMBERED, object()
        if full or self._unpriced.setdefault(model, first) is not first:
            return
        log.warning(
            "The model %r has no price (%s), so no cost bound counts its turns. "
            "Add it to a file of prices, and name that in LOOPWARDEN_PRICES.",
            model,
            cause,
        )


def unpriced_model(event: Event) -> str | None:
    """Of a turn in the log with tokens and no cost: its sender had no price for the model."""
    if type(event) is ModelTurn and event.cost_usd is None and event.total_tokens:
        return event.model
    return None


def prices_from(prices: Prices | str | Path | None) -> Prices:
    return prices if isinstance(prices, Prices) else Prices.load(prices)


def load_table() -> None:
    """Spend the half second that this takes now, and not at an agent's first model turn."""
    with suppress(Exception):  # that turn reports the cause
        _table()


@cache
def _table() -> list["Provider"]:
    require_extra("prices", "the table of prices")
    with _loading:
        from genai_prices.data_snapshot import get_snapshot

        return get_snapshot().providers


def _price(place: str, name: str, entry: object) -> Price:
    try:
        return msgspec.convert(entry, Price)
    except msgspec.ValidationError as error:
        raise InvalidPrices(
            f"{place}: the price of {name!r} is {entry!r}: {error}. "
            f"Quote each name, and give dollars for a million tokens: {_EXAMPLE}"
        ) from error


def _pattern(name: str) -> re.Pattern[str]:
    return re.compile(".*".join(map(re.escape, name.split("*"))), re.IGNORECASE)


def _split(turn: ModelTurn) -> Tokens:
    """What a total has beyond the input is output. With no input, all but the output is input."""
    total, cached, output = turn.tokens or 0, turn.cached_input_tokens or 0, turn.output_tokens or 0
    given = max(total - output, 0) if turn.input_tokens is None else turn.input_tokens
    if cached > given:  # so the sender counted them apart
        given += cached
    return Tokens(given, cached, max(output, total - given))


def _without_prefixes(model: str) -> Iterator[tuple[list[str], str]]:
    """The name whole, and then less each prefix such as `openai/` or `openai:`, with those."""
    yield [], model
    for mark in re.finditer("[/:]", model):
        yield re.split("[/:]", model[: mark.start()]), model[mark.end() :]


def _listed_cost(model: str, provider: str | None) -> Cost | None:
    found = next(_listings(model, provider, _table()), None)
    if found is None:
        return None
    from genai_prices import Usage

    seller, listing = found

    def cost(tokens: Tokens, ts: float | None) -> float:
        usage = Usage(
            input_tokens=tokens.input, cache_read_tokens=tokens.cached, output_tokens=tokens.output
        )
        when = None if ts is None else datetime.fromtimestamp(ts, UTC)
        return float(listing.calc_price(usage, seller, genai_request_timestamp=when).total_price)

    return cost


def _listings(
    model: str, provider: str | None, everyone: list["Provider"]
) -> Iterator[tuple["Provider", "ModelInfo"]]:
    """The best first: at a provider that is named, at the model's maker, at any that sells it."""
    from genai_prices.data_snapshot import find_provider_by_id

    names = list(_without_prefixes(model))
    named = [
        (find_provider_by_id(everyone, seller), name)
        for seller in filter(None, [provider, *names[-1][0]])
        for _, name in names
    ]
    makers = [
        (seller, name)
        for _, name in reversed(names)
        for seller in everyone
        if seller.model_match and seller.model_match.is_match(name)
    ]
    for seller, name in named + makers:
        if seller and (listing := seller.find_model(name, all_providers=everyone)):
            yield seller, listing
    for _, name in names:
        for seller in everyone:
            listing = seller.find_model(name)
            if listing and listing.get_prices(datetime.now(UTC)).input_mtok:
                yield seller, listing


def _after_fork_in_child() -> None:
    global _loading
    _loading = RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _loading.acquire(),
        after_in_parent=lambda: _loading.release(),
        after_in_child=_after_fork_in_child,
    )

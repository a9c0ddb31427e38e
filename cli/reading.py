"""How every command reads files: with progress, a report, and an error for what it could not."""

import logging
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from ..client.pricing import Prices
from ..schemas.errors import LoopwardenError
from ..schemas.events import Event
from ..schemas.text import printable
from .options import env_option
from .progress import progress
from .terminal import err

if TYPE_CHECKING:
    from ..history.readers import Reading

files_argument = click.argument("files", nargs=-1, required=True, metavar="FILE...")
prices_option = env_option(
    "--prices", metavar="FILE", help="A TOML file of prices, for models of your own."
)

_MODELS_NAMED = 10


@contextmanager
def reading(
    paths: Iterable[str], prices: str | None = None, *, uses_cost: bool = True
) -> Generator["Reading"]:
    """The events of files, folders and `-`.

    The report, and the error if a file could not be read, come when the block ends: do the whole
    job inside it, so that one bad file does not cost the results of the others.
    """
    from ..history.readers import Reading, Report
    from ..history.readers.report import counted

    table = Prices.load(prices) if uses_cost else Prices()
    events = Reading(paths, Report(on_problem=print_problem), model_turns=True, prices=table)
    pricing_log = logging.getLogger(Prices.__module__)
    pricing_log.disabled = True  # the report names the models
    try:
        yield events
    finally:
        pricing_log.disabled = False
        for line in events.report.summary():
            err.print(line, style="dim", soft_wrap=True)
        if uses_cost:
            print_unpriced(table.unpriced, "name a file with their prices in LOOPWARDEN_PRICES")
    if errors := events.report.errors:
        raise LoopwardenError(f"{counted(len(errors), 'input')} could not be read; see above")
    if not events.report.formats:
        raise LoopwardenError("found no events or transcripts")


def with_progress(events: "Reading") -> Iterator[Event]:
    """The same events. If they take long, standard error shows how far they have got."""
    with progress(events.measure, "calls"):
        yield from events


def print_unpriced(models: Sequence[str], remedy: str) -> None:
    if models:
        names = ", ".join(printable(name, 80) for name in models[:_MODELS_NAMED])
        names += ", …" * (len(models) > _MODELS_NAMED)
        print_problem("warning", f"no price for {names}, so their cost is not counted; {remedy}")


def print_problem(severity: str, message: str) -> None:
    style = "red" if severity == "error" else "yellow"
    err.print(f"{severity}: {message}", style=style, soft_wrap=True)

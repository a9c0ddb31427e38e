"""`loopwarden budget`"""

import asyncio
import math

import click

from ..client.connection import Connection
from ..schemas.budgets import dollars, time_of_day
from ..schemas.events import MAX_USD
from .options import TEXT, kafka_options
from .terminal import err, out


def _amount(_: click.Context, __: click.Parameter, usd: float) -> float:
    if math.isnan(usd):
        raise click.BadParameter("expected a number of dollars")
    return usd


@click.group("budget")
def command() -> None:
    """Extend a budget across sessions; `status` shows them."""


@command.command()
@click.argument("name", type=TEXT)
@click.argument("value", type=TEXT, required=False)
@click.option(
    "--usd",
    type=click.FloatRange(0, MAX_USD, min_open=True),
    callback=_amount,
    required=True,
    help="Dollars to add to the cap.",
)
@click.option(
    "--wait",
    type=click.FloatRange(1, 3600),
    default=15.0,
    metavar="SECONDS",
    help="How long to wait for the fleet app to confirm it.",
)
@kafka_options
def extend(connection: Connection, name: str, value: str | None, usd: float, wait: float) -> None:
    """Add to a cap of the budget NAME, until its hour or day ends.

    VALUE says whose cap: a value of the budget's label, or else an agent. Sessions that the budget
    has stopped may then go on.
    """
    from ..streams import budgets

    budget, scope = asyncio.run(budgets.extend(connection, name, value, usd, wait))
    if scope is None:
        raise click.ClickException(
            f"the extension was sent, but not confirmed in {wait:g} s. It counts once a worker and "
            "the fleet app have read it: see `loopwarden status` before you send another"
        )
    end = time_of_day(budget.until)
    who, spent = budget.settings.describe(scope.value), dollars(scope.spent_usd)
    cap = f"may spend {dollars(scope.cap_usd)} until {end}, and has spent {spent}"
    out.print(f"Budget {name}: {who} {cap}.", soft_wrap=True)
    if scope.level == "stop":
        raise click.ClickException("that is not enough for its sessions to go on; extend it again")
    if not scope.spent_usd and value:
        err.print("It has spent nothing in this period; is it spelt right?")

"""`loopwarden enforcement`"""

import asyncio
import math
import time

import click

from ..client.connection import Connection
from .options import kafka_options


@click.group("enforcement")
def command() -> None:
    """Pause or resume all stops, everywhere."""


@command.command()
@click.option("--minutes", type=click.IntRange(1, 525_600), help="Resume by itself after so long.")
@kafka_options
def pause(connection: Connection, minutes: int | None) -> None:
    """Stop no session, not even for a budget, unless a person asks.

    Warnings go on, and sessions that are already stopped stay so.
    """
    _switch(connection, True, minutes and 60 * minutes)
    end = f"for {minutes} min" if minutes else "until `loopwarden enforcement resume`"
    click.echo(f"Enforcement is paused {end}.")


@command.command()
@kafka_options
def resume(connection: Connection) -> None:
    """Stop sessions again; those still stuck, at their next call."""
    _switch(connection, False, None)
    click.echo("Enforcement is on.")


@command.command()
@kafka_options
def status(connection: Connection) -> None:
    """Say whether it is paused, as the workers last reported."""
    from ..streams.fleet.enforcement import paused_until

    until = asyncio.run(paused_until(connection))
    if until is None:
        raise click.ClickException("no worker has reported lately; is one running?")
    if (left := until - time.time()) <= 0:
        click.echo("Enforcement is on.")
    else:
        end = "" if math.isinf(left) else f" for another {math.ceil(left / 60)} min"
        click.echo(f"Enforcement is paused{end}.")


def _switch(connection: Connection, paused: bool, seconds: float | None) -> None:
    from ..streams.fleet.enforcement import switch

    asyncio.run(switch(connection, paused, seconds))

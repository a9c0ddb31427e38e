"""`loopwarden stop`"""

from typing import Any

import click

from .orders import give_order, order_options
from .terminal import err


@click.command("stop")
@order_options
def command(**options: Any) -> None:
    """Stop a session by hand, until it is pardoned."""
    decision = give_order("stop", "stop", "the session was already stopped", **options)
    if decision and decision.seq == 0 and decision.agent is None:
        err.print("No run with this id was under way; is it spelt right?", style="yellow")

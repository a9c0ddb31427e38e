"""`loopwarden pardon`"""

from typing import Any

import click

from .orders import give_order, order_options


@click.command("pardon")
@order_options
def command(**options: Any) -> None:
    """Lift a session's stop, and allow what it was repeating."""
    give_order("pardon", "continue", "the session was neither warned nor stopped", **options)

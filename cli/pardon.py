"""`loopwarden pardon`"""

from typing import Any

import click

from .operator_commands import operator_options, send_command


@click.command("pardon")
@operator_options
def command(**options: Any) -> None:
    """Lift a session's stop, and allow what it was repeating."""
    send_command("pardon", "continue", "the session was neither warned nor stopped", **options)

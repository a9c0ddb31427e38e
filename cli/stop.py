"""`loopwarden stop`"""

from typing import Any

import click

from .operator_commands import operator_options, send_command


@click.command("stop")
@operator_options
def command(**options: Any) -> None:
    """Stop a session by hand, in this run and in later ones, until it is pardoned."""
    send_command("stop", "stop", "its run has just ended or met its contract", **options)
